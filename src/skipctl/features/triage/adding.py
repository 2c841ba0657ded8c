"""Write reported failures into a new known issue, or into the one that has their ticket."""

import datetime
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skipctl.database import layout
from skipctl.database.choice import MachineChoice
from skipctl.database.inventory import Inventory, read_inventory
from skipctl.database.loading import Database
from skipctl.edit.changes import Changes
from skipctl.edit.editor import Data, IssueEditor
from skipctl.features.triage.checking import Check
from skipctl.features.triage.locating import Locator
from skipctl.features.triage.proposing import fold_dtypes, kind_for, rules_for
from skipctl.formats import wording
from skipctl.formats.bug_report.reading import ReportedFailures, read_report
from skipctl.machine.resolve import Overrides
from skipctl.model.links import link_key, parse_ticket, unique_links
from skipctl.model.nodeid import path_parts, without_steps_up
from skipctl.model.outcome import Event, Outcome, Problem, Status
from skipctl.results.log_lines import clean
from skipctl.results.sources import Source, open_source, result_files
from skipctl.rules.judge import fits_kind
from skipctl.rules.rules import Issue
from skipctl.rules.signatures import headline
from skipctl.support import limits
from skipctl.support.errors import InvalidInputError, SkipctlError
from skipctl.support.reading import decode, too_large
from skipctl.support.text import shorten, strip_paste_artifacts

_LOG_START = re.compile(
    r"=+ .* =+|[.FEsxXR]{1,200}(?: +\[.*\]|Fatal.*)?|bringing up nodes.*|[$+>] .*|##\[.*"
)
_TITLE_CHARACTERS = 100


@dataclass(frozen=True)
class Request:
    """The source, and the flags. Each flag replaces what the source says."""

    source: str | None = None
    title: str | None = None
    issue_id: str | None = None
    link: Sequence[str] = ()
    test: Sequence[str] = ()
    action: str | None = None
    error: Sequence[str] = ()
    dtype: Sequence[str] = ()
    env: Sequence[tuple[str, str]] = ()
    platform: Sequence[str] = ()
    system: Sequence[str] = ()
    tag: Sequence[str] = ()
    driver: Sequence[str] = ()
    package: Sequence[tuple[str, str]] = ()
    target: str | None = None
    kind: str | None = None
    owner: str | None = None
    expires: str | None = None
    notes: str | None = None
    root: Path | None = None
    inventory: Path | None = None
    dry_run: bool = False


@dataclass
class Addition:
    changes: Changes
    path: Path
    text: str
    is_new: bool
    doubts: list[str]


def add_issue(database: Database, request: Request) -> Addition | None:
    """Return None if the source is a run whose failures are all known."""
    reported = _read(request.source, database, request) if request.source else ReportedFailures()
    if reported is None:
        return None
    if request.source and parse_ticket(request.source):
        request = replace(request, link=[request.source, *request.link])
    reported.failures += [Outcome(text, Status.FAILED) for text in request.test]
    tests = read_inventory(request.inventory, database.catalog.base) if request.inventory else {}
    try:
        addition = add(database, reported, request, tests)
    except InvalidInputError as error:  # the file that it names does not exist yet
        raise SkipctlError("; ".join(problem.message for problem in error.problems)) from None
    if not request.dry_run:
        addition.changes.apply()
    return addition


def _read(source: str, database: Database, request: Request) -> ReportedFailures | None:
    locator = Locator(database.catalog, request.root)
    if re.match(r"https?://", source):
        reported = read_report(_ticket_text(source), database.vocabulary.table)
    else:
        # Failures that are known on the machine of the run are left out.
        platform = next(iter(_words(request.platform)), None)
        system = next(iter(_words(request.system)), None)
        choice = MachineChoice(Overrides(platform, system, tags=request.tag), request.target)
        check = Check(database.catalog.matcher(choice.resolve(database.catalog)), locator)
        files = result_files([Path(source)])
        parts = [read_source(path, check, may_be_a_report=not found) for path, found in files]
        reported, is_results = parts[0]
        reported.failures = [failure for part, _ in parts for failure in part.failures]
        if is_results and not reported.failures:
            if not check.total:
                raise SkipctlError("no test results found; give a JUnit file or a log", source)
            return None
    reported.failures = with_full_paths(reported.failures, locator, database)
    return reported


def _ticket_text(url: str) -> str:
    from skipctl.trackers.sync import fetch, open_trackers

    ticket = parse_ticket(url)
    if ticket is None:
        raise SkipctlError(
            f"{url} is not a GitHub or Jira ticket; save its text, and give that file"
        )
    with open_trackers(os.environ) as trackers:
        try:
            page = fetch(trackers, ticket, with_body=True)
        except SkipctlError as error:
            raise SkipctlError(f"cannot read {url}: {error}") from None
    return f"{' '.join(page.title.split())}\n\n{page.body}"[: limits.REPORT_BYTES]


def _is_a_report(source: Source) -> bool:
    """A report starts with its title, and a log with pytest's or CI's own output."""
    first = next((line for line in source.head.split("\n") if line.strip()), "")
    first = strip_paste_artifacts(first)
    is_stamped = clean(first) != first.rstrip()
    is_log = is_stamped or _LOG_START.fullmatch(first.strip())
    return source.kind == "text" and not is_log and source.path.suffix.lower() != ".log"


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
        if not isinstance(event, Problem):
            check.total += 1
        if isinstance(event, Outcome) and event.is_failure:
            category = check.sort_failure(event, check.locator.locate(event)).category
            if category != "known":
                failures.append(replace(event, error=headline(event.error)))
    return failures


def with_full_paths(
    failures: Iterable[Outcome], locator: Locator, database: Database
) -> list[Outcome]:
    """Two files may share a name, so paths start at the repository's root where that is known."""
    root = path_parts(str(layout.repository_root(database.folder)))
    placed = []
    for failure in failures:
        text, test, place = locator.locate(failure)
        if place.is_certain and test.path[: len(root)] == root and "." in test.path[-1]:
            text = test.text(root)
        placed.append(replace(failure, id=without_steps_up(text), classname=None))
    return placed


def add(
    database: Database, reported: ReportedFailures, request: Request, inventory: Inventory
) -> Addition:
    links = unique_links([*request.link, *reported.links])
    when = _when(database, reported, request)
    rules = [{**rule, "when": when} for rule in _rules(reported, request, inventory)]
    changes = Changes(database)
    existing = _existing_issue(database, request.issue_id, request.link or links[:1])
    if existing:
        editor = IssueEditor.open(database, existing)
        editor.add_rules(rules)
    else:
        title = request.title or reported.title or _title_of(reported.failures)
        name = changes.free_name(request.issue_id or wording.file_name(title, links))
        issue = Issue("", title, links=links, kind=request.kind or kind_for(reported.failures))
        issue.opened, issue.expires = datetime.date.today().isoformat(), request.expires
        issue.owner, issue.notes = request.owner, request.notes
        editor = IssueEditor.create(name, issue, rules, database.vocabulary)
    if request.kind:  # last, so that an action that contradicts it is an error
        editor.set_field("kind", request.kind)
    known = set(map(link_key, editor.issue.links))
    editor.add_links([link for link in request.link if link_key(link) not in known])
    editor.save(changes)
    path = database.folder / editor.name
    text = decode(changes.result().files[editor.name], path)[0]
    doubts = _doubts(rules, when, links or editor.issue.links)
    return Addition(changes, path, text, existing is None, doubts)


def _words(flags: Sequence[str]) -> list[str]:
    return [word.strip().lower() for text in flags for word in text.split(",")]


def _when(database: Database, reported: ReportedFailures, request: Request) -> Data:
    platforms, systems, tags = _words(request.platform), _words(request.system), _words(request.tag)
    if request.target:
        target = database.catalog.target(request.target)
        platforms = platforms or list(target.lineage[:1])
        tags = tags or sorted(target.tags)
        if target.os and not systems:
            systems = [target.os]
    scaled = (re.fullmatch(r"([a-zA-Z][\w-]*)=(.*)", text) for text in request.driver)
    when = {
        "platform": platforms or reported.platforms,
        "os": systems or reported.systems,
        "tags": tags,
        "driver": {found[1]: found[2] for found in scaled if found} or request.driver,
        "packages": dict(request.package),
    }
    return {key: value for key, value in when.items() if value}


def _rules(reported: ReportedFailures, request: Request, inventory: Inventory) -> list[Data]:
    action = request.action
    if not action and request.env:
        action = "workaround"
    elif not action and request.kind and not fits_kind("xfail", request.kind):
        action = "skip"
    rules = rules_for(
        reported.failures,
        is_intermittent=reported.is_intermittent,
        action=action,
        errors=request.error,
    )
    for rule in rules:
        rule.update(env=dict(request.env), dtypes=request.dtype)
        if not request.dtype:
            rule["tests"], rule["dtypes"] = fold_dtypes(rule["tests"], inventory.values(), ())
    return rules


def _existing_issue(database: Database, issue_id: str | None, links: Sequence[str]) -> Issue | None:
    if issue_id:
        return next((issue for issue in database.issues if issue.id == issue_id), None)
    keys = {link_key(link) for link in links if parse_ticket(link)}
    return next((i for i in database.issues if keys.intersection(map(link_key, i.links))), None)


def _title_of(failures: Sequence[Outcome]) -> str:
    if not failures:
        raise SkipctlError("the issue needs a title; give --title")
    first, *others = dict.fromkeys(f.id.partition("[")[0].rpartition("::")[2] for f in failures)
    name = f"{first} and {len(others)} more" if others else first
    cause = headline(failures[0].error) or failures[0].status
    return shorten(f"{name}: {cause}", _TITLE_CHARACTERS)


def _doubts(rules: Sequence[Data], when: Data, links: Sequence[str]) -> list[str]:
    unknown = []
    if not rules:
        unknown.append("the tests, so the issue has no rule yet; add them with --test")
    if rules and "platform" not in when:
        unknown.append("the platform, so the rules apply on every GPU; give --platform")
    if rules and "os" not in when:
        unknown.append("the system, so the rules apply on all; give --os")
    if any(rule["action"] in ("xfail", "flaky") and not rule["error"] for rule in rules):
        unknown.append("the error, so any failure is accepted; give --error")
    if any("::*::" in text for rule in rules for text in rule["tests"]):
        unknown.append("a test's class, so it is listed with and without one")
    if not any(map(parse_ticket, links)):
        unknown.append("the ticket; give --link")
    return [f"could not tell {text}" for text in unknown]
