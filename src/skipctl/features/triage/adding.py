"""Write a reading into the database, as a new known issue or into the one that has its ticket."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skipctl.database import layout
from skipctl.database.fields import as_list
from skipctl.database.inventory import Inventory
from skipctl.database.loading import Database
from skipctl.edit import authoring
from skipctl.edit.changes import Changes
from skipctl.features.triage.checking import Check
from skipctl.features.triage.locating import Locator
from skipctl.features.triage.proposing import fold_dtypes, kind_for, rules_for
from skipctl.formats import wording
from skipctl.formats.bug_report.reading import ReportedFailures, read_report
from skipctl.model.links import link_key, parse_ticket, unique_links
from skipctl.model.nodeid import path_parts, without_steps_up
from skipctl.model.outcome import Event, Outcome, Problem
from skipctl.results.log_lines import clean
from skipctl.results.sources import Source, open_source
from skipctl.rules.rules import Issue
from skipctl.rules.signatures import headline
from skipctl.support import limits
from skipctl.support.errors import SkipctlError
from skipctl.support.reading import too_large
from skipctl.support.text import shorten, strip_paste_artifacts

_LOG_START = re.compile(
    r"=+ .* =+|[.FEsxXR]{1,200}(?: +\[.*\]|Fatal.*)?|bringing up nodes.*|[$+>] .*|##\[.*"
)
_TITLE_CHARACTERS = 100


@dataclass
class Request:
    """What the user gave by flags. Each replaces what the source says."""

    title: str | None = None
    issue_id: str | None = None
    links: Sequence[str] = ()
    action: str | None = None
    errors: Sequence[str] = ()
    when: Mapping[str, Any] = field(default_factory=dict)
    rule_fields: Mapping[str, Any] = field(default_factory=dict)
    issue_fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Addition:
    changes: Changes
    name: str
    is_new: bool
    doubts: list[str]


def _is_a_report(source: Source) -> bool:
    """A report starts with its title, and a log with pytest's or CI's own output."""
    first = next((line for line in source.head.split("\n") if line.strip()), "")
    first = strip_paste_artifacts(first)
    is_stamped = clean(first) != first.rstrip()
    is_log = (
        is_stamped or _LOG_START.fullmatch(first.strip()) or source.path.suffix.lower() == ".log"
    )
    return source.kind == "text" and not is_log


def read_source(
    path: Path, check: Check, *, may_be_a_report: bool
) -> tuple[ReportedFailures, bool]:
    """Return what a file says, and whether it is a run's results."""
    with open_source(path) as source:
        if not (may_be_a_report and _is_a_report(source)):
            return ReportedFailures(failures=_unexplained(source.events(), check)), True
        text = source.whole_text(limits.REPORT_BYTES)
    if text is None:
        raise too_large(path, limits.REPORT_BYTES)
    return read_report(text, check.matcher.machine.table), False


def _unexplained(events: Iterable[Event], check: Check) -> list[Outcome]:
    failures = []
    for event in events:
        check.total += not isinstance(event, Problem)
        if isinstance(event, Outcome) and event.is_failure:
            category = check.sort_failure(event, check.locator.locate(event)).category
            failures += [replace(event, error=headline(event.error))] * (category != "known")
    return failures


def with_full_paths(
    failures: Iterable[Outcome], locator: Locator, database: Database
) -> list[Outcome]:
    """Two files may share a name, so paths start at the repository's root where that is known."""
    root = path_parts(str(layout.repository_root(database.folder)))
    placed = []
    for failure in failures:
        text, test, place = locator.locate(failure)
        is_known = place.is_certain and test.path[: len(root)] == root and "." in test.path[-1]
        placed.append(
            replace(
                failure,
                id=without_steps_up(test.text(root) if is_known else text),
                classname=None,
            )
        )
    return placed


def add(
    database: Database, reading: ReportedFailures, request: Request, inventory: Inventory
) -> Addition:
    links = unique_links([*request.links, *reading.links])
    existing = _existing_issue(database, request, request.links or links[:1])
    told = {"platform": reading.platforms, "os": reading.systems}
    when = {key: value for key, value in {**told, **request.when}.items() if value}
    kind = request.issue_fields.get("kind") or (
        existing.kind if existing else kind_for(reading.failures)
    )
    action = request.action or (
        "skip" if request.issue_fields.get("kind") in ("crash", "hang") else None
    )
    rules = rules_for(
        reading.failures,
        is_intermittent=reading.is_intermittent,
        action=action,
        errors=request.errors,
    )
    if (
        any(rule["action"] in ("xfail", "flaky") for rule in rules)
        and kind in ("crash", "hang")
        and not request.issue_fields.get("kind")
    ):
        kind = "bug"
    for rule in rules:
        if not request.rule_fields.get("dtypes"):
            rule["tests"], rule["dtypes"] = fold_dtypes(rule["tests"], inventory.values(), ())
        rule.update(
            {"when": when, **{key: value for key, value in request.rule_fields.items() if value}}
        )
    changes = Changes(database)
    if existing:
        document = database.documents[existing.id]
        data, name = document.root.plain(), document.name
        if kind != existing.kind:
            data["kind"] = kind
        known = set(map(link_key, existing.links))
        if more := [link for link in request.links if link_key(link) not in known]:
            data["links"] = [*as_list(data.get("links")), *more]
        authoring.add_rules(existing, data, rules, database.vocabulary)
        changes.edit(document, data)
    else:
        title = request.title or reading.title or _title_of(reading.failures)
        name = changes.free_name(request.issue_id or wording.file_name(title, links))
        fields = {"links": links, "kind": kind, "opened": datetime.date.today().isoformat()}
        fields.update({key: value for key, value in request.issue_fields.items() if value})
        changes.create(name, authoring.new_issue(title, rules, **fields))
    changes.result()
    return Addition(
        changes,
        name,
        existing is None,
        _doubts(rules, when, links or (existing.links if existing else [])),
    )


def _existing_issue(database: Database, request: Request, links: Sequence[str]) -> Issue | None:
    keys = {link_key(link) for link in links if parse_ticket(link)}
    for issue in database.issues:
        if issue.id == request.issue_id or (
            not request.issue_id and not keys.isdisjoint(map(link_key, issue.links))
        ):
            return issue
    return None


def _title_of(failures: Sequence[Outcome]) -> str:
    if not failures:
        raise SkipctlError("the issue needs a title; give --title")
    first, *others = dict.fromkeys(f.id.partition("[")[0].rpartition("::")[2] for f in failures)
    name = first + (f" and {len(others)} more" if others else "")
    return shorten(
        f"{name}: {headline(failures[0].error) or failures[0].status}", _TITLE_CHARACTERS
    )


def _doubts(
    rules: Sequence[Mapping[str, Any]], when: Mapping[str, Any], links: Sequence[str]
) -> list[str]:
    doubts = {
        "could not tell the tests, so the issue has no rule yet; add them with --test": not rules,
        "could not tell the platform, so the rules apply on every GPU; give --platform": rules
        and "platform" not in when,
        "could not tell the system, so the rules apply on all; give --os": rules
        and "os" not in when,
        "could not tell the error, so any failure is accepted; give --error": any(
            r["action"] in ("xfail", "flaky") and not r["error"] for r in rules
        ),
        "could not tell a test's class, so it is listed with and without one": any(
            "::*::" in text for r in rules for text in r["tests"]
        ),
        "could not tell the ticket; give --link": not any(map(parse_ticket, links)),
    }
    return [doubt for doubt, holds in doubts.items() if holds]
