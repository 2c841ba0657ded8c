"""From a report's mentions to the tests that still fail, each once and by its fullest id."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from skipctl.formats.bug_report.mentions import Mention, mentions_in
from skipctl.formats.bug_report.models import model_mentions
from skipctl.formats.bug_report.prose import Line, Report
from skipctl.model.nodeid import NodeId
from skipctl.model.outcome import Outcome
from skipctl.results.logs import read_log
from skipctl.results.tracebacks import with_type

_NAMESAKES_COMPARED = 200


def _may_stand_for(vague: str, full: str) -> bool:
    short, long = NodeId.parse(vague), NodeId.parse(full)
    size = len(short.path)
    is_path_alike = (
        not size or long.path[-size:] == short.path or ("*" in short.path and bool(long.path))
    )
    has_its_names = bool(short.names) and long.names[-len(short.names) :] == short.names
    return is_path_alike and has_its_names and short.params in (None, long.params)


def _by_name(mentions: Iterable[Mention]) -> dict[tuple[str, ...], list[Mention]]:
    groups = defaultdict(list)
    for mention in mentions:
        groups[NodeId.parse(mention.id).names[-1:]].append(mention)
    return groups


def failing_tests(report: Report) -> list[Mention]:
    lines = [(line, number) for number, line in enumerate(report.lines) if not line.is_dump]
    mentions = [mention for entry in lines for mention in mentions_in(*entry)]
    struck = _by_name(mention for text in report.struck for mention in mentions_in(Line(text), 0))
    events = read_log(line.text for line in report.lines)
    logged = {e.id: e for e in events if isinstance(e, Outcome) and e.is_failure}
    failing: dict[str, Mention] = {}
    for name, namesakes in _by_name([*mentions, *model_mentions(report)]).items():
        passed = {mention.id for mention in namesakes if not mention.is_failing} - logged.keys()
        current = [
            mention
            for mention in namesakes
            if mention.is_failing
            and mention.id not in passed
            and not _is_among(mention, struck.get(name, ()))
        ]
        compared = current[:_NAMESAKES_COMPARED]
        for chosen in filter(None, (_fullest(mention, compared) for mention in current)):
            kept = failing.setdefault(chosen.id, chosen)
            kept.is_aside &= chosen.is_aside
            kept.error = kept.error or with_type(chosen.error)
            kept.line = kept.line or chosen.line
    _take_logged_errors(failing, logged.values())
    ids = "\n".join(failing)
    # A bare word that starts another test's name, or names its file, was only a heading.
    tests = [
        m
        for m in failing.values()
        if "::" in m.id or not (f"{m.id}.py" in ids or (not m.line and f"{m.id}_" in ids))
    ]
    return [mention for mention in tests if not mention.is_aside] or tests


def _is_among(mention: Mention, others: Sequence[Mention]) -> bool:
    return any(_may_stand_for(mention.id, o.id) or _may_stand_for(o.id, mention.id) for o in others)


def _fullest(mention: Mention, namesakes: Sequence[Mention]) -> Mention | None:
    """Return the form in which to keep a mention. None: a fuller one is kept in its own right."""
    fuller = [
        other
        for other in namesakes
        if _may_stand_for(mention.id, other.id) and not _may_stand_for(other.id, mention.id)
    ]
    has_a_plain_id = any(not other.is_aside and NodeId.parse(other.id).path for other in namesakes)
    if any(not other.is_aside for other in fuller) or (mention.is_aside and has_a_plain_id):
        return None
    return replace(fuller[0], is_aside=mention.is_aside, error=mention.error) if fuller else mention


def _take_logged_errors(failing: dict[str, Mention], outcomes: Iterable[Outcome]) -> None:
    by_name = _by_name(failing.values())
    for outcome in outcomes:
        namesakes = by_name.get(NodeId.parse(outcome.id).names[-1:], [])[:_NAMESAKES_COMPARED]
        alike = (mention for mention in namesakes if _may_stand_for(outcome.id, mention.id))
        for mention in [failing[outcome.id]] if outcome.id in failing else alike:
            if outcome.error:
                mention.error, mention.status = outcome.error, outcome.status
