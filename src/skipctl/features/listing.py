"""Choose known issues by owner, kind, state and machine."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

from skipctl.database.compiled import Catalog
from skipctl.machine.facts import Machine
from skipctl.rules.rules import Issue
from skipctl.support.errors import display_path
from skipctl.trackers.state import TrackerState

STATES = ("open", "closed", "unknown", "expired")


@dataclass(frozen=True)
class IssueFilter:
    machine: Machine | None = None
    owner: str | None = None
    kind: str | None = None
    state: str | None = None

    def accepts(self, issue: Issue, tracker_state: str) -> bool:
        if self.machine and not any(rule.covers(self.machine) for rule in issue.rules):
            return False
        if self.owner is not None and not _is_owned_by(issue, self.owner):
            return False
        if self.kind not in (None, issue.kind):
            return False
        if self.state == "expired":
            return _is_expired(issue)
        return self.state in (None, tracker_state)


def _is_owned_by(issue: Issue, name: str) -> bool:
    # `owner` is free text: one name, which may hold spaces, or a list of handles.
    owners = (issue.owner or "").lower().replace("@", "")
    return name.lower().lstrip("@") in (owners, *re.findall(r"[^\s,]+", owners))


def _is_expired(issue: Issue) -> bool:
    return issue.expires is not None and issue.expires < datetime.date.today().isoformat()


def list_issues(catalog: Catalog, wanted: IssueFilter) -> list[dict[str, Any]]:
    entries = []
    for database in catalog.databases:
        trackers = TrackerState.read(database.folder)
        for issue in database.ruleset.issues:
            state = trackers.of_issue(issue)
            if wanted.accepts(issue, state):
                entries.append(_as_json(issue, state))
    return entries


def _as_json(issue: Issue, state: str) -> dict[str, Any]:
    keys = ("id", "title", "links", "kind", "owner", "opened", "expires")
    return {
        **{key: getattr(issue, key) for key in keys},
        "file": display_path(issue.file),
        "actions": sorted({rule.action for rule in issue.rules}),
        "state": state,
        "expired": _is_expired(issue),
        "reproduce": {"pytest_args": issue.reproduce},
    }
