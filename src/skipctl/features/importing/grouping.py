"""Gather entries into known issues, and their selectors into as few rules as say the same."""

from __future__ import annotations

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
        return list(
            dict.fromkeys(line for reason in self.reasons for line in wording.prose(reason.text))
        )

    @property
    def title(self) -> str:
        given = next((reason.title for reason in self.reasons if reason.title), None)
        subjects = list(dict.fromkeys(reason.subject for reason in self.reasons))
        subject = " and ".join(subjects[:_FILES_NAMED]) + " and others" * (
            len(subjects) > _FILES_NAMED
        )
        if given or self.statements:
            return given or wording.title_of(self.statements, subject)
        names = [
            entry.selector.rpartition("::")[2].partition("[")[0].strip("*")
            for entry in self.entries
        ]
        first, *others = dict.fromkeys(names)
        if (
            first.isidentifier()
            and first not in subject
            and len(subjects) == 1
            and (self.links or not others)
        ):
            subject = f"{first}{f' and {len(others)} more' if others else ''} in {subject}"
        return f"Known failures of {subject}" if self.links else f"Unexplained skips of {subject}"

    @property
    def kind(self) -> str:
        kinds = {
            wording.kind_of(" ".join(reason.text))
            for reason in self.reasons
            if wording.prose(reason.text)
        }
        is_skipped = all(entry.action == "skip" for entry in self.entries)
        return kinds.pop() if len(kinds) == 1 and is_skipped else "bug"

    def rules(self, conditions: Callable[[Collection[str]], list[Data]]) -> list[Data]:
        places: dict[Any, set[str]] = defaultdict(set)
        for entry in self.entries:
            is_flaky_or_intermittent = entry.action == "skip" and bool(
                wording.INTERMITTENT.search(" ".join(entry.reason.text))
            )
            treatment = entry.action, entry.error, is_flaky_or_intermittent, entry.file
            places[treatment, entry.selector, entry.dtype].add(entry.place)
        dtypes: dict[Any, list[str]] = defaultdict(list)
        for (treatment, selector, dtype), listed_in in places.items():
            for machines in conditions(listed_in):
                dtypes[treatment, json.dumps(machines), selector] += [dtype] if dtype else []
        selectors: dict[Any, list[str]] = defaultdict(list)
        for (treatment, machines_text, selector), names in dtypes.items():
            selectors[treatment, machines_text, tuple(sorted(names))].append(selector)
        return [
            {
                **dict(zip(("action", "error", "intermittent", "files"), treatment, strict=True)),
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
    for entry in sorted(
        entries, key=lambda entry: (not entry.reason.links, not keys[entry.reason])
    ):
        fallback = f"unexplained {entry.reason.subject}"
        best.setdefault(
            (entry.file, entry.selector, entry.dtype, entry.error), keys[entry.reason] or fallback
        )
    groups: dict[str, Group] = {}
    for entry in entries:
        own = keys[entry.reason] if entry.reason.links or entry.reason.group else None
        key = own or best[entry.file, entry.selector, entry.dtype, entry.error]
        groups.setdefault(key, Group(key)).entries.append(entry)
    return list(groups.values())
