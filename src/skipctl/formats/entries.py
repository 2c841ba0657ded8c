"""What every importer produces: entries, and an account of the lines that gave none."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skipctl.database.fields import as_list
from skipctl.rules.selectors import check_selector
from skipctl.support.errors import display_path

Data = dict[str, Any]

# What became of an entry. These are also the kinds of remarks in JSON, so they cannot be reworded.
IMPORTED = "imported"
IMPORTED_BEFORE = "imported before"
NEVER_APPLIES = "never apply"
NOT_UNDERSTOOD = "not understood"
REPEATED = "repeated"
INACTIVE = "hide nothing"


@dataclass(frozen=True)
class Reason:
    """Why entries are listed. Those with one ticket, else one text, become one known issue."""

    subject: str
    """What the entries are, for a title where the text gives none."""
    text: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    title: str | None = None
    group: str | None = None
    """Replaces the ticket or text as what holds the entries together."""


@dataclass(frozen=True)
class Entry:
    origin: str
    """Identifies the source's line across versions of the source."""
    selector: str
    reason: Reason
    place: str = "{}"
    """The machines, in the importer's terms; by default, a `when` mapping as JSON."""
    action: str = "skip"
    error: str | None = None
    file: str | None = None
    dtype: str | None = None
    may_crash: bool = False


@dataclass(frozen=True)
class Remark:
    file: str
    line: int | None
    kind: str
    message: str


@dataclass
class Suite:
    """How the source's own runner starts the tests."""

    paths: list[Path] = field(default_factory=list)
    cwd: Path | None = None
    env: dict[str, str] = field(default_factory=dict)
    timeouts: dict[str, int] = field(default_factory=dict)
    """In seconds, by section of the configuration."""


def place_of(**condition: Any) -> str:
    return json.dumps({key: value for key, value in condition.items() if value})


def any_of_places(places: Collection[str]) -> list[Data]:
    """Join `when` mappings: drop one that another covers, and merge those that differ in a key."""
    conditions = [json.loads(place) for place in sorted(places)]
    merged = [
        dict(c)
        for c in conditions
        if not any(o != c and all(c.get(k) == v for k, v in o.items()) for o in conditions)
    ]
    for key in ("platform", "tags", "os"):
        by_rest: dict[str, Data] = {}
        for condition in merged:
            rest = json.dumps([key in condition, {k: v for k, v in condition.items() if k != key}])
            first = by_rest.setdefault(rest, condition)
            if first is not condition:
                first[key] = [*as_list(first[key]), *as_list(condition[key])]
        merged = list(by_rest.values())
    return [{"when": [condition for condition in merged if condition]}]


@dataclass
class ImportedEntries:
    """Each entry of the source is either among `origins`, or counted in `left_out`."""

    entries: list[Entry] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    remarks: list[Remark] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    targets: dict[str, Data] = field(default_factory=dict)
    file_lists: dict[str, list[str]] = field(default_factory=dict)
    suite: Suite = field(default_factory=Suite)
    conditions: Callable[[Collection[str]], list[Data]] = any_of_places
    """From the places that list a selector to the `when` and `unless` of its rules."""
    has_unreadable_file: bool = False
    origins: set[str] = field(default_factory=set)
    _links: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def remark(self, path: Path, line: int | None, message: str, kind: str = "note") -> None:
        self.remarks.append(Remark(display_path(path), line, kind, message))

    def leave_out(
        self, kind: str, path: Path, line: int | None, message: str = "", number: int = 1
    ) -> None:
        self.left_out[kind] += number
        if message:
            self.remark(path, line, message, kind)

    def add(self, path: Path, line: int | None, entries: Sequence[Entry]) -> None:
        """Add what one entry of the source gives."""
        try:
            for entry in entries:
                check_selector(entry.selector)
        except ValueError as error:
            self.leave_out(NOT_UNDERSTOOD, path, line, str(error))
            return
        origin, links = entries[0].origin, entries[0].reason.links
        if origin in self.origins:
            lost = ", ".join(link for link in links if link not in self._links.get(origin, ()))
            message = f"it is listed before, so {lost} is not kept for it; merge the two"
            self.leave_out(REPEATED, path, line, message if lost else "")
        else:
            self.origins.add(origin)
            self._links[origin] = links
            self.entries += entries
