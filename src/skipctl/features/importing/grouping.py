"""Gather entries into known issues, and their selectors into as few rules as say the same."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from skipctl.formats import wording
from skipctl.formats.entries import Data, Entry, Reason
from skipctl.model.links import link_key, parse_ticket, unique_links
from skipctl.support.text import slug

_FILES_NAMED = 2


@dataclass
class Group:
    key: str
    entries: list[Entry] = field(default_factory=list)

    @property
    def reasons(self) -> list[Reason]:
        return list(dict.fromkeys(entry.reason for entry in self.entries))

    @property
    def links(self) -> list[str]:
        links = unique_links(link for reason in self.reasons for link in reason.links)
        return sorted(links, key=lambda link: link_key(link) != self.key)

    @property
    def statements(self) -> list[str]:
        lines = (line for reason in self.reasons for line in wording.prose(reason.text))
        return list(dict.fromkeys(lines))

    @property
    def title(self) -> str:
        given = next((reason.title for reason in self.reasons if reason.title), None)
        subjects = list(dict.fromkeys(reason.subject for reason in self.reasons))
        subject = " and ".join(subjects[:_FILES_NAMED])
        if len(subjects) > _FILES_NAMED:
            subject += " and others"
        if given or self.statements:
            return given or wording.title_of(self.statements, subject)
        names = (e.selector.rpartition("::")[2].partition("[")[0].strip("*") for e in self.entries)
        first, *others = dict.fromkeys(names)
        if first.isidentifier() and first not in subject and len(subjects) == 1:
            if not others:
                subject = f"{first} in {subject}"
            elif self.links:
                subject = f"{first} and {len(others)} more in {subject}"
        return f"Known failures of {subject}" if self.links else f"Unexplained skips of {subject}"

    @property
    def kind(self) -> str:
        kinds = {wording.kind_of(" ".join(r.text)) for r in self.reasons if wording.prose(r.text)}
        is_skipped = all(entry.action == "skip" for entry in self.entries)
        return kinds.pop() if len(kinds) == 1 and is_skipped else "bug"

    def rules(self, conditions: Callable[[Collection[str]], list[Data]]) -> list[Data]:
        places: dict[Any, set[str]] = defaultdict(set)
        for entry in self.entries:
            text = " ".join(entry.reason.text)
            is_intermittent = entry.action == "skip" and bool(wording.INTERMITTENT.search(text))
            treatment = entry.action, entry.error, entry.may_crash, is_intermittent, entry.file
            places[treatment, entry.selector, entry.dtype].add(entry.place)
        dtypes: dict[Any, list[str]] = defaultdict(list)
        for (treatment, selector, dtype), listed_in in places.items():
            for machines in conditions(listed_in):
                names = dtypes[treatment, json.dumps(machines), selector]
                if dtype:
                    names.append(dtype)
        selectors: dict[Any, list[str]] = defaultdict(list)
        for (treatment, machines_text, selector), names in dtypes.items():
            selectors[treatment, machines_text, tuple(sorted(names))].append(selector)
        return [
            {
                **dict(
                    zip(
                        ("action", "error", "may_crash", "intermittent", "files"),
                        treatment,
                        strict=True,
                    )
                ),
                **json.loads(machines_text),
                "tests": tests,
                "dtypes": names,
            }
            for (treatment, machines_text, names), tests in selectors.items()
        ]


def _key_of(reason: Reason) -> str | None:
    if reason.group:
        return reason.group
    tickets = sorted(filter(parse_ticket, reason.links), key=lambda link: "/pull/" in link)
    if tickets:
        return link_key(tickets[0])
    words = re.sub(r"s\b", "", slug(wording.title_of(wording.prose(reason.text), ""), 200))
    return words or (reason.links[0] if reason.links else None)


def gather(entries: Sequence[Entry]) -> list[Group]:
    keys = {reason: _key_of(reason) for reason in {entry.reason for entry in entries}}
    # A test that several lists share goes where its best explanation is, unless tickets differ.
    best: dict[object, str] = {}
    for entry in sorted(entries, key=lambda e: (not e.reason.links, not keys[e.reason])):
        key = keys[entry.reason] or f"unexplained {entry.reason.subject}"
        best.setdefault((entry.file, entry.selector, entry.dtype, entry.error), key)
    groups: dict[str, Group] = {}
    for entry in entries:
        own = keys[entry.reason] if entry.reason.links or entry.reason.group else None
        key = own or best[entry.file, entry.selector, entry.dtype, entry.error]
        groups.setdefault(key, Group(key)).entries.append(entry)
    return list(groups.values())
