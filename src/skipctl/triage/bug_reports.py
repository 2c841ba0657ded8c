"""Read a pasted bug report: which tests fail, how, and where."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from skipctl.convert import wording
from skipctl.convert.github_issues import clean_title
from skipctl.machine.platforms import PlatformTable
from skipctl.matching.nodeid import NodeId
from skipctl.matching.signatures import cause_of, headline
from skipctl.results.logs import FATAL, read_log
from skipctl.results.outcomes import FAILURES, Outcome
from skipctl.results.tracebacks import with_type
from skipctl.trackers.links import find_links, without_links
from skipctl.triage.prose import Line, Report, failing_clauses
from skipctl.triage.report_machines import platforms_in, systems_in
from skipctl.triage.report_models import model_mentions
from skipctl.triage.report_tests import Mention, is_same_test, mentions_in

_ERROR = re.compile(
    r"""(["'`]?)\b((?:[a-z_][\w.]{0,80}\.)?(?:[A-Z]\w{0,80})?"""
    r"(?:Error|Exception|Failed|Failure): \S.*)"
)
_NOT_THE_CAUSE = re.compile(
    r"Caused by (?:sample|error|reference) input|^Error: Process completed|^Failure: "
)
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
class Reading:
    """What a report or a run says. An empty field is one that it does not tell."""

    title: str = ""
    failures: list[Outcome] = field(default_factory=list)
    platforms: list[str] = field(default_factory=list)
    systems: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    is_intermittent: bool = False


def read_report(text: str, table: PlatformTable) -> Reading:
    report = Report(text)
    said = " ".join(
        _NEGATED.sub(" ", without_links(paragraph)) for paragraph in report.paragraphs()
    )
    still_true = " ".join(clause for clause in failing_clauses(said))
    status = (
        "crashed"
        if wording.CRASH.search(still_true)
        else "hung"
        if wording.HANG.search(still_true)
        else "failed"
    )
    errors = list(_errors(report))
    return Reading(
        title=clean_title(report.title),
        failures=[_failure(mention, errors, status) for mention in _failing_tests(report)],
        platforms=platforms_in(report, table),
        systems=systems_in(report),
        links=[
            link
            for link in find_links(
                "\n".join(
                    line.text for line in report.lines if not line.is_code and not line.is_dump
                )
            )
            if not _ATTACHMENT.search(link)
        ],
        is_intermittent=bool(wording.INTERMITTENT.search(said) or _FAILS_AT_TIMES.search(said)),
    )


def _failing_tests(report: Report) -> list[Mention]:
    mentions = [
        m
        for number, line in enumerate(report.lines)
        if not line.is_dump
        for m in mentions_in(line, number)
    ]
    mentions += model_mentions(report)
    struck = [
        m.id for text in report.struck for m in mentions_in(Line(text, False, False, False), 0)
    ]
    by_name: dict[tuple[str, ...], list[Mention]] = defaultdict(list)
    for mention in mentions:
        by_name[NodeId.parse(mention.id).names[-1:]].append(mention)
    logged = {
        e.id: e
        for e in read_log(line.text for line in report.lines)
        if isinstance(e, Outcome) and e.status in FAILURES
    }
    failing: dict[str, Mention] = {}
    for mention in mentions:
        alike = by_name[NodeId.parse(mention.id).names[-1:]][:200]
        has_passed = (
            any(not other.is_failing and other.id == mention.id for other in alike)
            and mention.id not in logged
        )
        if (
            not mention.is_failing
            or has_passed
            or any(
                is_same_test(*pair)
                for text in struck
                for pair in ((text, mention.id), (mention.id, text))
            )
        ):
            continue
        fuller = [
            other
            for other in alike
            if other.is_failing
            and is_same_test(mention.id, other.id)
            and not is_same_test(other.id, mention.id)
        ]
        if any(not other.is_aside for other in fuller) or (
            mention.is_aside and _is_frame_of_named(mention, alike)
        ):
            continue
        chosen = replace(fuller[0], is_aside=mention.is_aside) if fuller else mention
        kept = failing.setdefault(chosen.id, chosen)
        kept.is_aside &= chosen.is_aside
        kept.error = kept.error or with_type(mention.error)
    for outcome in logged.values():
        for mention in failing.values() if outcome.id not in failing else [failing[outcome.id]]:
            if outcome.error and (mention.id == outcome.id or is_same_test(outcome.id, mention.id)):
                mention.error, mention.status = outcome.error, outcome.status
    return [mention for mention in failing.values() if not mention.is_aside] or list(
        failing.values()
    )


def _is_frame_of_named(frame: Mention, alike: list[Mention]) -> bool:
    return any(
        not other.is_aside and NodeId.parse(other.id).path for other in alike if other is not frame
    )


def _errors(report: Report) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(report.lines):
        if line.is_dump:
            continue
        if fatal := FATAL.search(line.text):
            is_quoted_whole = line.is_code or ":" in fatal[0]
            yield (
                number,
                re.split(r"""["`]|\. | \(""", fatal[0])[0]
                if is_quoted_whole
                else "Segmentation fault",
            )
        elif "crashed while running" in line.text:
            yield number, line.text.strip()
        elif line.text.startswith("E   ") and line.text[1:].lstrip().startswith("assert "):
            yield number, with_type(line.text[1:].strip())
        elif (found := _ERROR.search(line.text)) and not _NOT_THE_CAUSE.search(found[2]):
            message = (
                found[2].rpartition(found[1])[0] if found[1] and found[1] in found[2] else found[2]
            )
            yield (
                number,
                message.split(" | ")[0].strip(" |")
                if "|" in line.text[: found.start()]
                else message.strip(),
            )


def _error_for(mention: Mention, errors: list[tuple[int, str]]) -> str:
    whole = [(number, text) for number, text in errors if not text.endswith("...")] or errors
    if mention.error.endswith("..."):
        return next(
            (text for _, text in whole if text.startswith(mention.error[:-3])), mention.error
        )
    if mention.error or not whole:
        return mention.error
    # The title often quotes a part of the error that the body has in full.
    whole = [entry for entry in whole if entry[0]] or whole
    if len({cause_of(text) for _, text in whole}) == 1:
        return whole[0][1]
    return next((text for number, text in whole if number >= mention.line), whole[-1][1])


def _failure(mention: Mention, errors: list[tuple[int, str]], said: str) -> Outcome:
    error, status = _error_for(mention, errors), mention.status
    line = headline(error)
    if status == "failed":
        if FATAL.search(line) or wording.CRASH.search(line):
            status = "crashed"
        elif line.startswith("Failed: Timeout") or (said == "hung" and _TIMED_OUT.search(line)):
            status = "hung"
        elif not mention.error:  # a test that pytest reported with an error did not take it down
            status = said
    is_model = NodeId.parse(mention.id).path[-1:] in (("inference",), ("training",), ("*",))
    return Outcome(
        mention.id, status, error, is_class_unknown=mention.is_class_unknown, is_from_base=is_model
    )
