"""Which known issues a run of the verifier is about."""

import os
from collections.abc import Sequence

from skipctl.database.choice import unknown_issue
from skipctl.database.loading import Database
from skipctl.rules.patterns import glob_matches
from skipctl.rules.rules import Issue, Rule
from skipctl.support.errors import SkipctlError
from skipctl.trackers.state import TrackerState


def named_issues(issues: Sequence[Issue], names: Sequence[str]) -> list[Issue]:
    """An issue is named by its id, a glob of ids, a folder, its file, or one of its links."""
    chosen: dict[Issue, None] = {}
    for name in names:
        found = [
            issue
            for issue in issues
            if glob_matches(name, issue.id)
            or issue.id.startswith(name.rstrip("/") + "/")
            or name in issue.links
            or os.path.abspath(name) == issue.file
        ]
        if not found:
            problem = unknown_issue(name, issues)
            raise SkipctlError(f"{problem} (arguments for pytest go after `--`)")
        chosen.update(dict.fromkeys(found))
    return list(chosen)


def choose_rules(
    database: Database, names: Sequence[str], kinds: Sequence[str], *, closed: bool
) -> list[Rule]:
    issues = named_issues(database.issues, names) if names else database.issues
    if kinds:
        issues = [issue for issue in issues if issue.kind in kinds]
    if closed:
        state = TrackerState.read(database.folder)
        if not state.tickets:
            raise SkipctlError("no ticket's state is recorded yet; run `skipctl sync` first")
        issues = [issue for issue in issues if state.of_issue(issue) == "closed"]
    rules = (rule for issue in issues for rule in issue.rules)
    return [rule for rule in rules if names or kinds or rule.is_verified_by_default]
