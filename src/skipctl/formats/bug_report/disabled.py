"""The issues that PyTorch's disable bot reads: `DISABLED test_x (module.Class)`, or `MULTIPLE`."""

import re
from typing import NamedTuple

from skipctl.formats.bug_report.document import Line, Report
from skipctl.formats.entries import Data, any_of_places, place_of
from skipctl.formats.pytorch_disabled import PLACES, VARIANTS_SUFFIX, selectors_for
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.patterns import REGEX_PREFIX

_TEST = r"(test\S*)\s+\((?:[\w.]*\.)?([A-Z_]\w*)(?:\.test\w*)?\)"
_TITLE = re.compile(rf"DISABLED\s+`?{_TEST}")
_MULTIPLE = re.compile(r"DISABLED\s+MULTIPLE\b")
_LISTED = re.compile(rf"[-*`\s]*{_TEST}`?\s*(?::(.*))?")
_PLATFORMS = re.compile(r"[-*\s]*platforms?\**:(.*)", re.IGNORECASE)


class DisabledTest(NamedTuple):
    method: str
    selector: str
    """Without a file: the module is where the class is written, not where it is collected."""
    conditions: list[Data] | None
    """Empty for every machine; None where the issue names no known one."""
    line: Line
    platforms_line: Line | None


def disabled_tests(report: Report, table: PlatformTable) -> list[DisabledTest]:
    """Return nothing for a report of any other form."""
    stated = next((line for line in report.lines if _PLATFORMS.match(line.text)), None)
    shared = stated.text.partition(":")[2] if stated else None
    if title := _TITLE.match(report.title):
        selector = _selector(title[2], title[1])
        return [
            DisabledTest(title[1], selector, _conditions(shared, table), report.lines[0], stated)
        ]
    if not _MULTIPLE.match(report.title):
        return []
    tests = []
    for line in report.lines:
        if listed := _LISTED.fullmatch(line.text):
            method, class_name, own = listed.groups()
            conditions = _conditions(shared if own is None else own, table)
            selector = _selector(class_name, method)
            source = stated if own is None else line
            tests.append(DisabledTest(method, selector, conditions, line, source))
    return tests


def _selector(class_name: str, method: str) -> str:
    """One selector for the name, and for the tests that are generated from it."""
    plain, *generated = selectors_for(class_name, method)
    if not generated:
        return plain
    # It stands as the id of a failure, where a backslash before `::` would be part of a path.
    name = f"{REGEX_PREFIX}^{class_name}[^:]*::{re.escape(method)}"
    return f"{name}(?:{VARIANTS_SUFFIX.removesuffix('$')})?$"


def _conditions(text: str | None, table: PlatformTable) -> list[Data] | None:
    if text is None:
        return None
    words = re.findall(r"\w[\w-]*", text.lower())
    places = set()
    for word in words:
        if word in PLACES:
            places.add(PLACES[word])
        elif platform := table.lookup(word):
            places.add(place_of(platform=platform))
    if words and not places:
        return None
    return list(any_of_places(places)[0]["when"])
