"""Write failures into a new known issue, or into the one that has their ticket."""

import datetime
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from skipctl.database.inventory import Inventory
from skipctl.database.loading import Database
from skipctl.edit.changes import Changes
from skipctl.edit.editor import Data, IssueEditor
from skipctl.edit.machines import joined
from skipctl.features.triage.add_request import Request
from skipctl.features.triage.findings import Failure, Findings
from skipctl.features.triage.proposing import (
    Neighbours,
    cause_for,
    fold_dtypes,
    kind_for,
    rules_for,
    without_addresses,
    without_dtype,
)
from skipctl.features.triage.reproducing import fill_reproduce
from skipctl.formats import wording
from skipctl.model.links import link_key, parse_ticket, unique_links
from skipctl.model.nodeid import NodeId, Parts
from skipctl.model.outcome import Outcome
from skipctl.rules.judge import STATUS_OF_KIND, fits_kind
from skipctl.rules.rules import Issue
from skipctl.rules.selectors import parse_selector
from skipctl.rules.signatures import headline
from skipctl.support.errors import SkipctlError
from skipctl.support.text import shorten

_TITLE_CHARACTERS = 100
# In a drafted title. A file name is too short for them and the message.
_FILLERS = re.compile(r" and \d+ more(?=: )|(?<=: )[\w.]*(?:Error|Exception): ")


class _Group(NamedTuple):
    """What the failures of one rule share, apart from their cause."""

    machines: str
    also_passed: bool
    file: str
    may_fold: bool


class Surroundings:
    """The tests that exist, which a new rule must not select by accident."""

    def __init__(self, found: Findings, inventory: Inventory, root: Parts) -> None:
        self.neighbours = Neighbours([*inventory.values(), *(r.test for r in found.results)], root)
        self.passing = {result.test: result.id for result in found.results if result.passed}


def draft_rules(found: Findings, request: Request, around: Surroundings) -> list[Data]:
    action = request.action
    if not action and request.env:
        action = "workaround"
    elif not action and request.kind and not fits_kind("xfail", request.kind):
        action = "skip"
    env = dict(request.env)
    for name, value in request.env:
        if env[name] != value:
            raise SkipctlError(f"--env sets {name} to both {value} and {env[name]}; give one")
    neighbours, passing, root = around.neighbours, around.passing, around.neighbours.root
    rules = []
    for group, outcomes in _grouped(found.failures).items():
        is_intermittent = found.report.is_intermittent or group.also_passed
        for rule in rules_for(
            outcomes, is_intermittent=is_intermittent, action=action, errors=request.error
        ):
            when, unless = json.loads(group.machines)
            if namesakes := _namesakes(rule["tests"], neighbours, passing):
                unless.append({"tests": namesakes})
            rule.update(when=when, unless=unless, files=group.file, env=env, dtypes=request.dtype)
            if group.may_fold and not request.dtype:
                rule["tests"], rule["dtypes"] = fold_dtypes(rule["tests"], neighbours, root)
            rules.append(rule)
    return rules


def _grouped(failures: Sequence[Failure]) -> dict[_Group, list[Outcome]]:
    """A test that fails alike on several machines gets one rule for them all."""
    alike: dict[object, list[Failure]] = defaultdict(list)
    for failure in failures:
        scope, outcome = failure.scope, failure.outcome
        key = outcome.id, cause_for(outcome), scope.also_passed, json.dumps(scope.unless)
        alike[key].append(failure)
    groups: dict[_Group, list[Outcome]] = defaultdict(list)
    for same in alike.values():
        outcome, scope, is_verbatim = same[0].outcome, same[0].scope, same[0].is_verbatim
        when = joined([condition for f in same for condition in f.scope.when or [{}]])
        file, is_pattern = "", parse_selector(outcome.id).has_wildcard
        if not is_pattern and (masked := without_addresses(outcome.id)):
            file, outcome, is_pattern = masked[0], replace(outcome, id=masked[1]), True
            outcome.is_class_unknown = False
        machines = json.dumps([when, scope.unless])
        may_fold = not is_verbatim and not is_pattern
        groups[_Group(machines, scope.also_passed, file, may_fold)].append(outcome)
    # Patterns get a rule of their own only where the ids beside them are folded.
    for group in [group for group in groups if not group.may_fold]:
        beside = group._replace(may_fold=True)
        if beside in groups and not fold_dtypes([o.id for o in groups[beside]], (), ())[1]:
            groups[group] = groups.pop(beside) + groups[group]
    return groups


def _namesakes(tests: Sequence[str], known: Neighbours, passing: dict[NodeId, str]) -> list[str]:
    """An id selects the tests whose path ends in its own. Return those of them that passed."""
    own = set(tests)
    return list(
        dict.fromkeys(
            passing[test]
            for text in tests
            for test in known.selected_by(text)
            if test in passing
            and passing[test] not in own
            and len(parse_selector(passing[test]).path) > len(parse_selector(text).path) > 0
        )
    )


def write_issue(
    changes: Changes, found: Findings, rules: Sequence[Data], request: Request
) -> IssueEditor:
    database = changes.database
    links = unique_links([*request.link, *found.report.links])
    outcomes = [failure.outcome for failure in found.failures]
    existing = existing_issue(database, request.issue_id, request.link or links[:1])
    if existing and not request.split:
        editor = IssueEditor.open(database, existing)
        # Such a kind accepts no other sort of failure.
        if found.is_a_run and existing.kind in STATUS_OF_KIND.keys() - {kind_for(outcomes)}:
            editor.set_field("kind", "bug")
        editor.add_rules(rules)
        _update_fields(editor, request)
    else:
        title = request.title or found.report.title or title_of(outcomes)
        words = _FILLERS.sub("", title) if request.split else title
        name = changes.free_name(request.issue_id or wording.file_name(words, links))
        issue = Issue("", title, links=links, kind=request.kind or kind_for(outcomes))
        issue.opened, issue.expires = datetime.date.today().isoformat(), request.expires
        issue.owner, issue.notes, issue.reproduce = request.owner, request.notes, found.reproduce
        editor = IssueEditor.create(name, issue, rules, database.vocabulary)
    if request.kind:  # last, so that an action that contradicts it is an error
        editor.set_field("kind", request.kind)
    fill_reproduce(editor, found, database)
    known = set(map(link_key, editor.issue.links))
    editor.add_links([link for link in unique_links(request.link) if link_key(link) not in known])
    editor.save(changes)
    return editor


def _update_fields(editor: IssueEditor, request: Request) -> None:
    for key in ("title", "owner", "expires"):
        if value := getattr(request, key):
            editor.set_field(key, value)
    earlier = editor.issue.notes or ""
    if request.notes and request.notes not in earlier:
        editor.set_field("notes", f"{earlier.rstrip()}\n\n{request.notes}".lstrip())


def existing_issue(database: Database, issue_id: str | None, links: Sequence[str]) -> Issue | None:
    if issue_id:
        return next((issue for issue in database.issues if issue.id == issue_id), None)
    keys = {link_key(link) for link in links if parse_ticket(link)}
    return next((i for i in database.issues if keys.intersection(map(link_key, i.links))), None)


def title_of(failures: Sequence[Outcome], *, folds_dtypes: bool = False) -> str:
    if not failures:
        raise SkipctlError("the issue needs a title; give --title")
    first, *others = dict.fromkeys(f.id.partition("[")[0].rpartition("::")[2] for f in failures)
    if others and folds_dtypes:  # the first dtype may be mended long before the others
        first, *others = dict.fromkeys(map(without_dtype, (first, *others)))
    name = f"{first} and {len(others)} more" if others else first
    cause = headline(failures[0].error) or failures[0].status
    return shorten(f"{name}: {cause}", _TITLE_CHARACTERS)
