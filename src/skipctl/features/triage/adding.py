"""`add`: read a source, write its failures as a known issue, and check that before saving it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skipctl.database import layout
from skipctl.database.inventory import read_inventory
from skipctl.database.loading import Database
from skipctl.edit.changes import Changes
from skipctl.edit.editor import Data, written_rule
from skipctl.features.triage.add_request import Request
from skipctl.features.triage.filing import draft_rules, write_issue
from skipctl.features.triage.findings import Findings
from skipctl.features.triage.gathering import gather
from skipctl.features.triage.inferring import Inference
from skipctl.features.triage.restoring import restoring
from skipctl.features.triage.retired import Retired
from skipctl.features.triage.self_check import check_rules
from skipctl.model.links import parse_ticket
from skipctl.model.nodeid import path_parts
from skipctl.support.errors import InvalidInputError, SkipctlError
from skipctl.support.reading import decode

_ISSUE_FLAGS = ("title", "link", "kind", "owner", "expires", "notes")


@dataclass
class Addition:
    path: Path | None = None
    """None if the source is a run without a new failure."""
    text: str = ""
    is_new: bool = False
    is_changed: bool = False
    doubts: list[str] = field(default_factory=list)
    victims: list[str] = field(default_factory=list)
    inferences: list[Inference] = field(default_factory=list)
    retired: dict[str, Retired] = field(default_factory=dict)


def add_issue(database: Database, request: Request) -> Addition:
    found = gather(database, request)
    if found.is_a_run and not found.failures:
        if unused := [f"--{name}" for name in _ISSUE_FLAGS if getattr(request, name)]:
            found.notes.append(f"no issue was written, so {', '.join(unused)} had no effect")
        return Addition(doubts=found.notes, victims=found.victims)
    if request.restore:
        request = restoring(database, found, request)
    if request.source and parse_ticket(request.source):
        request = replace(request, link=[request.source, *request.link])
    tests = read_inventory(request.inventory, database.catalog.base) if request.inventory else {}
    root = path_parts(str(layout.repository_root(database.folder)))
    rules = draft_rules(found, request, tests, root)
    changes = Changes(database)
    try:
        editor = write_issue(changes, found, rules, request)
        content = changes.result().files[editor.name]
    except InvalidInputError as error:  # the file that it names does not exist yet
        raise SkipctlError("; ".join(problem.message for problem in error.problems)) from None
    if found.is_a_run:
        editor.issue.root = root
        check_rules([editor.compile(written_rule(rule)) for rule in rules], found, request)
    is_new = editor.name not in database.files
    if not request.dry_run:
        changes.apply()
    path = database.folder / editor.name
    doubts = found.notes + _doubts(found, rules, [*request.link, *editor.issue.links])
    text = decode(content, path)[0]
    return Addition(
        path, text, is_new, bool(changes), doubts, found.victims, found.inferences, found.retired
    )


def _doubts(found: Findings, rules: Sequence[Data], links: Sequence[str]) -> list[str]:
    unknown = []
    # What an inferred condition leaves out was found not to matter.
    scopes = [failure.scope for failure in found.failures if not failure.inference]
    conditions = [condition for scope in scopes for condition in scope.when or [{}]]
    if not rules:
        unknown.append(
            "the tests, so the issue gets no rule, and the flags for a rule have no effect; "
            "add them with --test"
        )
    if any("platform" not in condition for condition in conditions):
        unknown.append("the platform, so the rules apply on every GPU; give --platform")
    if any("os" not in condition for condition in conditions):
        unknown.append("the system, so the rules apply on all; give --os")
    if any(rule["action"] in ("xfail", "flaky") and not rule["error"] for rule in rules):
        unknown.append("the error, so any failure is accepted; give --error")
    if any("::*::" in text for rule in rules for text in rule["tests"]):
        unknown.append("a test's class, so it is listed with and without one")
    if not any(map(parse_ticket, links)):
        unknown.append("the ticket; give --link")
    return [f"could not tell {text}" for text in unknown]
