"""A repository's history in memory, which answers prune's questions in place of git."""

import itertools
from dataclasses import dataclass

from skipctl.database.loading import Database
from skipctl.features.prune.code_history import CodeHistory
from skipctl.features.prune.set_aside import Doubt


@dataclass(eq=False)
class Commit:
    sha: str
    day: int | None
    """None: it is on a branch that is never merged."""
    database: Database


class MainLine(CodeHistory):
    def __init__(self, commits):
        self._commits = commits
        self._places = {commit.sha: place for place, commit in enumerate(commits)}

    def doubt(self, commit, uncommitted):
        if commit in self._places:
            return None
        return Doubt("not-in-history", "its commit is not in HEAD's history")

    def lacks(self, commit, other):
        return commit in self._places and self._places.get(other, -1) > self._places[commit]

    def was_hidden_since(self, commit, issue, hides):
        if commit not in self._places:
            return False
        name = f"{issue}.yaml"
        databases = [each.database for each in self._commits[self._places[commit] :]]
        return any(
            hides(before.ruleset) != hides(after.ruleset)
            for before, after in itertools.pairwise(databases)
            if before.files.get(name) != after.files.get(name)
        )
