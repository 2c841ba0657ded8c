"""Single lines of a pytest log."""

import re
from typing import NamedTuple

from skipctl.model.outcome import Status
from skipctl.support.escapes import as_pytest_meant, unescaped
from skipctl.support.text import strip_ansi

STATUSES = {
    "PASSED": Status.PASSED,
    "XPASS": Status.PASSED,
    "FAILED": Status.FAILED,
    "ERROR": Status.FAILED,
    "SUBFAIL": Status.FAILED,
    "SUBFAILED": Status.FAILED,
    "SKIPPED": Status.SKIPPED,
    "XFAIL": Status.XFAILED,
    "SUBXFAIL": Status.XFAILED,
    "RERUN": Status.RERUN,
}
_WORD = "(" + "|".join(sorted(STATUSES, key=len, reverse=True)) + ")"
# PyTorch's conftest formats pytest-rerunfailures' word together with its colour.
_COLOURED_RERUN = "('RERUN', {'yellow': True})"
_ESCAPED_STRUCTURE = ("\\x1b[", "Traceback (most recent call last):\\n")
# A native traceback is escaped with its last line break, so the next heading follows on its line.
_BEFORE_A_HEADING = re.compile(r"\\n(?=_+ .{1,2000} _+$|[=-]{3,} .{1,200} [=-]{3,}$)")
_STAMP = re.compile(
    r"(?:[^\t]{1,200}\t[^\t]{1,200}\t)?\ufeff?"
    r"(?:\[(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-][\d:]+)?\]"
    r"|(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-][\d:]+)?(?: \d\d[OE][+ ]?)?)(?: |$)"
)
_LEADING = re.compile(
    rf"\s*(?:\[gw\d+\] )?(?:\[[ \d%/]+\] )?{_WORD}"
    r"(?: ?[(\[].{0,200}?[)\]]){0,2}:? +(?:\[[\d.]+s\] )?"
)
_TRAILING = re.compile(rf"(?: <- \S+)? {_WORD}(?:\b|$)")
_ALONE = re.compile(rf"{_WORD}(?: \(.*\))?(?: +\[[ \d%/.s]+\])*\s*")
_ID_START = re.compile(r"((?:[A-Za-z]:)?[^\s:'\"`(\[]+\.\w{1,5})((?:::[^\s:\[\]'\"`,;|]+)*)")
_SPACED_PATH = re.compile(r"([^:'\"`(\[]{1,300}?\.py)((?:::[^\s:\[\]'\"`,;|]+)+)")
_WHOLE_MARGIN = re.compile(r"(?<!\S)E   ")
_SPACE_OR_BRACKET = re.compile(r"[\s\[\]()]")
_AFTER_PARAMETERS = re.compile(r"\](?=@[\w.-]+(?:\s|$)|[\s'\"`,.;:)|*]|$)")


class ResultLine(NamedTuple):
    id: str
    status: Status | None
    """None: the test has started."""
    message: str = ""


def clean(line: str) -> str:
    """Remove colour and the timestamps that CI systems add."""
    line = strip_ansi(line)
    # A web page has no-break spaces. In an error that kept its margin, they are the error's own.
    if "\xa0" in line and not _WHOLE_MARGIN.search(line):
        line = line.replace("\xa0", " ")
    while stamp := _STAMP.match(line):
        line = line[stamp.end() :]
    return line.replace(_COLOURED_RERUN, "RERUN").rstrip()


def meant_lines(line: str) -> list[str]:
    """Undo pytest's escaping where it hides a line's structure. In a message, the judge does."""
    if line.startswith(_ESCAPED_STRUCTURE):
        escaped, *heading = _BEFORE_A_HEADING.split(line, 1)
        return [*map(clean, as_pytest_meant(escaped).split("\n")), *heading]
    if line.startswith(("FAILED ", "ERROR ")):
        test, _, message = line.partition(" - ")
        if "\\\\" in test and unescaped(message) != message:  # pytest doubled them in the id
            return as_pytest_meant(line).split("\n")
    return [line]


def end_of_parameters(text: str, start: int) -> int:
    """Parameters may hold spaces, dashes and brackets: they end at the first balanced `]`."""
    ends = [found.end() for found in _AFTER_PARAMETERS.finditer(text, start, start + 4096)]
    balanced = (end for end in ends if text.count("[", start, end) == text.count("]", start, end))
    return next(balanced, ends[0] if ends else start)


def _end_of_name(text: str, start: int) -> int | None:
    """PyTorch and absl put values into a name, as in `test_a_(2, 3)_[0]_xpu`."""
    square = round_ = 0
    for found in _SPACE_OR_BRACKET.finditer(text, start):
        if found[0] in "[]":
            square = max(square + (1 if found[0] == "[" else -1), 0)
        elif square:
            continue
        elif found[0] in "()":
            round_ = max(round_ + (1 if found[0] == "(" else -1), 0)
        elif not round_:
            return found.start()
    return None if square or round_ else len(text)


def take_id(text: str, start: int = 0, *, may_have_spaces: bool = False) -> tuple[str, str] | None:
    """Read the id at a position, and return it with the text after it."""
    found = _ID_START.match(text, start)
    if not found and may_have_spaces:
        found = _SPACED_PATH.match(text, start)
    if not found:
        return None
    end = found.end()
    if found[2] and (whole := _end_of_name(text, found.end(1))):
        end = len(text[:whole].rstrip(":,;'\"`|"))
    elif found[2] and text[end : end + 1] == "[":
        end = end_of_parameters(text, end)
    names = text[found.end(1) : end]
    group = names.find("@", names.rfind("]") + 1)  # xdist's
    names = names if group < 0 else names[:group]
    return found[1].replace("\\", "/") + names, re.sub(r"^@[\w.-]+", "", text[end:])


def result_line(line: str) -> ResultLine | None:
    """Read a line that `clean` returned."""
    if leading := _LEADING.match(line):
        taken = take_id(line, leading.end(), may_have_spaces=True)
        test, rest = taken or ("", "")
        # A file that failed to import is the one result without "::".
        is_file = leading[1] == "ERROR" and test.endswith(".py") and rest[:3] in ("", " - ")
        if "::" in test or is_file:
            return ResultLine(test, STATUSES[leading[1]], rest[3:] if rest[:3] == " - " else "")
        return None
    taken = take_id(line) if "::" in line else None
    if not taken or "::" not in taken[0]:
        return None
    trailing = _TRAILING.match(taken[1])
    return ResultLine(taken[0], STATUSES[trailing[1]] if trailing else None)


def status_alone(line: str) -> Status | None:
    """With `-s`, a test's output comes between its id and its status."""
    found = _ALONE.fullmatch(line)
    return STATUSES[found[1]] if found else None
