"""Merge a harvest into a database: add what is new, and leave every earlier entry as it is.

imports.json, version 1, holds a hash of each source entry that was imported. Without it, a second
import would bring back whatever the user, or `prune`, has removed since the first.
"""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skipctl.database.fields import Vocabulary
from skipctl.database.loading import Database, compile_rule
from skipctl.edit import authoring
from skipctl.edit.changes import Changes
from skipctl.features.importing.grouping import Group, gather
from skipctl.formats import wording
from skipctl.formats.entries import Data, ImportedEntries
from skipctl.model.links import link_key, parse_ticket
from skipctl.rules.rules import Issue, Rule
from skipctl.support.errors import SkipctlError
from skipctl.support.reading import parse_json

RECORD_FILE = "imports.json"
RECORD_VERSION = 1
FILE_LISTS_FOLDER = "files-to-run"


class Record:
    def __init__(self, changes: Changes, source_format: str, *, forget: bool) -> None:
        path = changes.database.folder / RECORD_FILE
        text = changes.read_other(RECORD_FILE)
        data: Any = (
            parse_json(text, path)[0] if text else {"version": RECORD_VERSION, "imported": {}}
        )
        try:
            if data["version"] > RECORD_VERSION:
                raise SkipctlError(f"version {data['version']} is newer; upgrade skipctl", path)
            self._all = {name: set(map(str, hashes)) for name, hashes in data["imported"].items()}
        except (KeyError, TypeError, AttributeError):
            raise SkipctlError("it is damaged; restore it, or delete it", path) from None
        self._own = self._all.setdefault(source_format, set())
        self._before = set() if forget else set(self._own)
        self._size = len(self._own)

    def is_new(self, origin: str) -> bool:
        digest = hashlib.sha256(origin.encode(errors="replace")).hexdigest()[:12]
        self._own.add(digest)
        return digest not in self._before

    def save(self, changes: Changes) -> None:
        if len(self._own) > self._size:
            imported = {name: sorted(hashes) for name, hashes in sorted(self._all.items())}
            changes.put(
                RECORD_FILE,
                json.dumps({"version": RECORD_VERSION, "imported": imported}, indent=0) + "\n",
            )


@dataclass
class Merge:
    changes: Changes
    counts: dict[str, int]
    """Of the source's entries; they add up to its total."""


def merge(
    database: Database, harvest: ImportedEntries, source_format: str, *, again: bool
) -> Merge:
    changes = Changes(database)
    record = Record(changes, source_format, forget=again)
    fresh = {origin for origin in harvest.origins if record.is_new(origin)}
    home = database.folder.parent
    paths = [Path(os.path.relpath(path, home)).as_posix() for path in harvest.suite_paths]
    vocabulary = authoring.extend_config(
        changes,
        harvest.tags if fresh or not database.config_document else [],
        {
            name: target
            for name, target in harvest.targets.items()
            if record.is_new(f"target {name}")
        },
        [path for path in paths if record.is_new(f"path {path}")],
    )
    for name, files in harvest.file_lists.items():
        _extend_file_list(
            changes, name, [file for file in files if record.is_new(f"run {name} {file}")]
        )
    _Writer(changes, harvest, vocabulary).write(
        gather([e for e in harvest.entries if e.origin in fresh])
    )
    record.save(changes)
    changes.result()
    counts = {
        "imported": len(fresh),
        "imported before": len(harvest.origins) - len(fresh),
        **harvest.left_out,
    }
    return Merge(changes, counts)


def _extend_file_list(changes: Changes, name: str, files: list[str]) -> None:
    path = f"{FILE_LISTS_FOLDER}/{name}.txt"
    lines = (changes.read_other(path) or "").splitlines()
    if added := [file for file in files if file not in lines]:
        changes.put(path, "".join(f"{line}\n" for line in (*lines, *added)))


def _reach(rule: Rule) -> str:
    return json.dumps([rule.filters, rule.when, rule.unless], sort_keys=True)


class _Writer:
    def __init__(self, changes: Changes, harvest: ImportedEntries, vocabulary: Vocabulary) -> None:
        self._changes = changes
        self._harvest = harvest
        self._vocabulary = vocabulary
        issues = changes.database.issues
        self._by_link = {link_key(link): issue for issue in issues for link in issue.links}
        self._by_title = {issue.title: issue for issue in issues}
        self._present = {
            (reach, text)
            for r in changes.database.ruleset.rules
            for reach in [_reach(r)]
            for text in r.tests
        }
        self._edited: dict[Issue, Data] = {}

    def write(self, groups: list[Group]) -> None:
        claimed = {group.key for group in groups} | self._by_link.keys()
        for group in groups:
            rules = list(
                filter(None, map(self._missing_part, group.rules(self._harvest.conditions)))
            )
            if not rules:
                continue
            issue = self._by_link.get(link_key(group.links[0])) if group.links else None
            issue = issue or (None if group.links else self._by_title.get(group.title))
            if issue:
                self._extend(issue, rules)
            else:
                self._create(group, rules, claimed)
        for edited, data in self._edited.items():
            self._changes.edit(self._changes.database.documents[edited.id], data)

    def _missing_part(self, rule: Data) -> Data | None:
        reach = _reach(
            compile_rule(Issue("", ""), 0, authoring.written_rule(rule), self._vocabulary)
        )
        tests = [text for text in rule["tests"] if (reach, text) not in self._present]
        return {**rule, "tests": tests} if tests else None

    def _extend(self, issue: Issue, rules: list[Data]) -> None:
        if issue.kind in ("crash", "hang"):
            rules = [{**rule, "action": "skip"} for rule in rules]
        data = self._edited.setdefault(
            issue, self._changes.database.documents[issue.id].root.plain()
        )
        authoring.add_rules(issue, data, rules, self._vocabulary)

    def _create(self, group: Group, rules: list[Data], claimed: set[str]) -> None:
        # A ticket belongs to one file. Another that mentions it does so in its notes.
        foreign = [
            link
            for link in group.links
            if link_key(link) in claimed - {group.key} and parse_ticket(link)
        ]
        links = [link for link in group.links if link not in foreign]
        claimed.update(map(link_key, links))
        title = group.title
        notes = [line for line in group.statements if line.rstrip(".") not in title]
        notes += [f"See also {link}" for link in foreign]
        data = authoring.new_issue(
            title, rules, links=links, kind=group.kind, notes="\n".join(notes)
        )
        self._changes.create(self._changes.free_name(wording.file_name(title, links)), data)
