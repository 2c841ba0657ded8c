"""What a table's row says of its test."""

import re

from skipctl.formats.bug_report.document import Line

BASELINE = re.compile(r"base|ref|prev|before|last|old|expect|cuda|cpu", re.IGNORECASE)
_PASS = re.compile(r"(?:pass\w*|ok|fixed|resolved|success\w*|skip\w*|[✅✔✓])(?!\w)", re.IGNORECASE)
_FAIL = re.compile(
    r"\w*fail|error|crash|hang|hung|time ?out|segfault|flaky|eager_\w|oom\b|x$|[❌✗✘]|\w+Error",
    re.IGNORECASE,
)


def failing_columns(line: Line) -> list[str]:
    return [name for name, cell in line.cells if _FAIL.match(cell) and not BASELINE.search(name)]


def row_passes(line: Line) -> bool:
    current = [cell for name, cell in line.cells if not BASELINE.search(name)]
    if any(re.match(r"(?i)fixed|resolved", cell) for cell in current):
        return True
    return any(map(_PASS.match, current)) and not failing_columns(line)
