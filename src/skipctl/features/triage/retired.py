"""Find, in the database's git history, the issue that used to hide a test."""

import contextlib
import datetime
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skipctl.database import layout
from skipctl.database.loading import build_issue, inspect_database, read_document
from skipctl.database.repository import FileChange, changed_files, open_repository, path_in
from skipctl.machine.facts import Machine
from skipctl.model.nodeid import NodeId, path_parts
from skipctl.rules.matcher import Matcher
from skipctl.rules.rules import Issue, Rule
from skipctl.rules.ruleset import RuleSet
from skipctl.support import limits
from skipctl.support.errors import SkipctlError
from skipctl.support.memory import collector_paused

_MOST_COMMITS = 1000
_MOST_BYTES = 4_000_000


@dataclass(frozen=True)
class Retired:
    date: datetime.date
    commit: str
    """The one that took the test out."""
    issue: str
    name: str
    """The file's path inside the database."""
    text: str
    """The file before that commit."""
    rules: tuple[Rule, ...] = field(compare=False)
    """Those of the old text that applied to the test."""
    was_deleted: bool = False
    """Otherwise the issue outlived that commit, without the test."""


def retired_issues(
    folder: Path, tests: Mapping[str, NodeId], machine: Machine
) -> dict[str, Retired]:
    """For tests that no rule hides today. The answer has the keys of those that one used to."""
    return Retirements(folder).find(tests, machine) if tests else {}


class Retirements:
    """The old versions of a database's issues, read once for any number of machines."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(os.path.abspath(folder))
        self._versions: dict[int, tuple[int, FileChange, str]] = {}
        """By the identity of the old issue: how far back it is, its change, and its text."""
        self._old: list[Issue] = []
        self._issues: dict[tuple[str, str], tuple[Issue, str] | None] = {}
        self._root = path_parts(str(layout.repository_root(self._folder)))
        with contextlib.suppress(SkipctlError):  # no git, no repository, or no commit yet
            self._read()
        self._ruleset = RuleSet(self._old, self._root)

    @collector_paused()
    def _read(self) -> None:
        with open_repository(self._folder, "Finding retired issues") as repository:
            # A shallow clone may lack the commit that matters, and would give an older one.
            if repository.bare or Path(repository.common_dir, "shallow").exists():
                return
            files = layout.read_files(self._folder)
            config = {name: files[name] for name in files if layout.is_config(name)}
            database = inspect_database(self._folder, config)
            self._vocabulary = database.vocabulary
            path, size = path_in(repository, self._folder), 0
            for age, change in enumerate(changed_files(repository, path, _MOST_COMMITS)):
                if size > _MOST_BYTES:
                    return
                if layout.is_config(change.name):
                    continue
                for blob in filter(None, (change.old_blob, change.new_blob)):
                    if (change.name, blob) in self._issues:
                        continue
                    self._issues[change.name, blob] = None
                    with contextlib.suppress(ValueError):  # a partial clone lacks the blob
                        if repository.git.get_object_header(blob)[2] <= limits.YAML_FILE_BYTES:
                            content = repository.git.get_object_data(blob)[3]
                            size += len(content)
                            self._issues[change.name, blob] = self._parse(change.name, content)
                self._keep(age, change)

    def _parse(self, name: str, content: bytes) -> tuple[Issue, str] | None:
        try:
            document = read_document(self._folder, name, content)
            return build_issue(document, self._vocabulary, self._root), document.text
        except SkipctlError:  # a version that does not load hid nothing
            return None

    def _keep(self, age: int, change: FileChange) -> None:
        old = self._issues[change.name, change.old_blob]
        if old and id(old[0]) not in self._versions:
            self._versions[id(old[0])] = age, change, old[1]
            self._old.append(old[0])

    def find(self, tests: Mapping[str, NodeId], machine: Machine) -> dict[str, Retired]:
        matcher, found = Matcher([self._ruleset], machine), {}
        later: dict[FileChange, Matcher] = {}
        for key, test in tests.items():
            if not (rules := _applying(matcher, test)):
                continue
            issue = min((rule.issue for rule in rules), key=lambda i: self._versions[id(i)][0])
            _, change, text = self._versions[id(issue)]
            if change not in later:
                new = self._issues.get((change.name, change.new_blob or ""))
                later[change] = Matcher([RuleSet([new[0]] if new else [], self._root)], machine)
            if not _applying(later[change], test):  # otherwise its removal is not committed yet
                own = tuple(rule for rule in rules if rule.issue is issue)
                is_gone = change.new_blob is None
                found[key] = Retired(
                    change.date, change.commit, issue.id, change.name, text, own, is_gone
                )
        return found


def _applying(matcher: Matcher, test: NodeId) -> list[Rule]:
    decision = matcher.decide(test) if test.names else matcher.decide_file(test.path)
    return decision.rules if decision else []
