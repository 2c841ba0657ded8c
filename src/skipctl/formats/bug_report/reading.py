"""Read a pasted bug report: which tests fail, how, and where."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from skipctl.formats import wording
from skipctl.formats.bug_report.disabled import DisabledTest, disabled_tests
from skipctl.formats.bug_report.errors import error_for, errors_in
from skipctl.formats.bug_report.failures import failing_tests
from skipctl.formats.bug_report.machines import platforms_in, systems_in
from skipctl.formats.bug_report.mentions import Mention
from skipctl.formats.bug_report.prose import Report, failing_clauses
from skipctl.formats.github_issues import clean_title
from skipctl.machine.platforms import PlatformTable
from skipctl.model.links import find_links, without_links
from skipctl.model.nodeid import NodeId
from skipctl.model.outcome import Outcome, Status
from skipctl.results.logs import FATAL
from skipctl.rules.selectors import parse_selector
from skipctl.rules.signatures import headline

_TIMED_OUT = re.compile(r"\btimed? ?out\b", re.IGNORECASE)
_NEGATED = re.compile(
    r"\b(?:no|not|never(?! returns| finishes)|without|isn't)\s+(?:an? )?\w+", re.IGNORECASE
)
_FAILS_AT_TIMES = re.compile(
    r"\b(?:\d+|one) (?:out )?(?:of|in) (?:the last |every )?\w+ (?:runs|times|tries)"
    r"|pass\w* (?:on|when|after) (?:a )?re(?:tr|run)"
)
_ATTACHMENT = re.compile(r"user-attachments|\.(?:png|jpe?g|gif)$")


@dataclass
class ReportedFailures:
    """What a report or a run says. An empty field is one that it does not tell."""

    title: str = ""
    failures: list[Outcome] = field(default_factory=list)
    platforms: list[str] = field(default_factory=list)
    systems: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    is_intermittent: bool = False
    # For a test that the report gives machines of its own: `when` mappings, of which any may hold.
    # An empty list means every machine. Other tests have `platforms` and `systems`.
    conditions: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


def read_report(text: str, table: PlatformTable) -> ReportedFailures:
    report = Report(text)
    said = ". ".join(_NEGATED.sub(" ", without_links(words)) for words in report.paragraphs())
    status = _status_said(" ".join(failing_clauses(said)))
    errors, tests = errors_in(report), failing_tests(report)
    first_line = min((test.line for test in tests if test.line), default=0)
    prose = "\n".join(line.text for line in report.lines if not (line.is_code or line.is_dump))
    reported = ReportedFailures(
        title=clean_title(report.title),
        failures=[_failure(test, error_for(test, errors, first_line), status) for test in tests],
        platforms=platforms_in(report, table),
        systems=systems_in(report),
        links=[link for link in find_links(prose) if not _ATTACHMENT.search(link)],
        is_intermittent=bool(wording.INTERMITTENT.search(said) or _FAILS_AT_TIMES.search(said)),
    )
    if disabled := disabled_tests(report, table):
        _keep_disabled(reported, disabled, status)
    return reported


def _keep_disabled(reported: ReportedFailures, tests: list[DisabledTest], said: Status) -> None:
    """The bot's own syntax says which tests, and where. The rest only says how they fail."""
    by_method = {NodeId.parse(failure.id).names[-1:]: failure for failure in reported.failures}
    failures: dict[str, Outcome] = {}
    for test in tests:
        failure = by_method.get((test.method,)) or Outcome(test.method, said)
        for selector in test.selectors:
            earlier = reported.conditions.get(selector)
            failures[selector] = replace(failure, id=selector, is_class_unknown=False)
            if test.conditions is None or earlier == []:
                continue
            if earlier and test.conditions:  # it is listed twice
                added = [condition for condition in test.conditions if condition not in earlier]
                reported.conditions[selector] = [*earlier, *added]
            else:
                reported.conditions[selector] = test.conditions
    reported.failures = list(failures.values())


def _status_said(words: str) -> Status:
    if wording.CRASH.search(words):
        return Status.CRASHED
    return Status.HUNG if wording.HANG.search(words) else Status.FAILED


def _failure(mention: Mention, error: str, said: Status) -> Outcome:
    status, line = mention.status, headline(error)
    if status == Status.FAILED:
        if (
            Status.of_error(line) is Status.HUNG
            or line.startswith("+")
            or (said == Status.HUNG and _TIMED_OUT.search(line))
        ):
            status = Status.HUNG
        elif FATAL.search(line) or wording.CRASH.search(line):
            status = Status.CRASHED
        elif not mention.error:  # a test that pytest reported with an error did not take it down
            status = said
    is_model = parse_selector(mention.id).is_other_work
    return Outcome(
        mention.id, status, error, is_class_unknown=mention.is_class_unknown, is_from_base=is_model
    )
