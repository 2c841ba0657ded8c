"""The issues that PyTorch's disable bot reads: `DISABLED test_x (module.Class)`, or `MULTIPLE`."""

import re
from typing import NamedTuple

from skipctl.formats.bug_report.prose import Report
from skipctl.formats.entries import Data, any_of_places, place_of
from skipctl.formats.pytorch_disabled import PLACES, selectors_for
from skipctl.machine.platforms import PlatformTable

_TEST = r"(test\S*)\s+\((?:[\w.]*\.)?([A-Z_]\w*)(?:\.test\w*)?\)"
_TITLE = re.compile(rf"DISABLED\s+`?{_TEST}")
_MULTIPLE = re.compile(r"DISABLED\s+MULTIPLE\b")
_LISTED = re.compile(rf"[-*`\s]*{_TEST}`?\s*(?::(.*))?")
_PLATFORMS = re.compile(r"[-*\s]*platforms?\**:(.*)", re.IGNORECASE)


class DisabledTest(NamedTuple):
    method: str
    selectors: list[str]
    """Without a file: the module is where the class is written, not where it is collected."""
    conditions: list[Data] | None
    """Empty for every machine; None where the issue names no known one."""


def disabled_tests(report: Report, table: PlatformTable) -> list[DisabledTest]:
    """Return nothing for a report of any other form."""
    stated = (_PLATFORMS.match(line.text) for line in report.lines if not line.is_dump)
    shared = next((found[1] for found in stated if found), None)
    if title := _TITLE.match(report.title):
        selectors = _selectors(title[2], title[1])
        return [DisabledTest(title[1], selectors, _conditions(shared, table))]
    if not _MULTIPLE.match(report.title):
        return []
    tests = []
    for line in report.lines:
        if listed := _LISTED.fullmatch(line.text):
            method, class_name, own = listed.groups()
            conditions = _conditions(shared if own is None else own, table)
            tests.append(DisabledTest(method, _selectors(class_name, method), conditions))
    return tests


def _selectors(class_name: str, method: str) -> list[str]:
    # These stand as the ids of failures, where a backslash before `::` would be part of a path.
    return [text.replace(r"\w*::", "[^:]*::") for text in selectors_for(class_name, method)]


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
