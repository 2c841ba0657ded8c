"""The failures to file when `add`'s source is a bug report, or only flags."""

from collections.abc import Callable
from dataclasses import replace

from skipctl.features.triage.add_request import Request
from skipctl.features.triage.findings import Failure, Findings
from skipctl.features.triage.proposing import cause_for
from skipctl.features.triage.scoping import Scopes
from skipctl.formats.bug_report.account import Account
from skipctl.model.nodeid import NodeId, Parts
from skipctl.model.outcome import Outcome, Status
from skipctl.rules.selectors import parse_selector
from skipctl.rules.signatures import cause_of
from skipctl.support.errors import SkipctlError
from skipctl.support.text import count


def take_report(
    found: Findings,
    request: Request,
    scopes: Scopes,
    root: Parts,
    complete: Callable[[Outcome], Outcome],
) -> None:
    """`complete` gives a test its fullest id."""
    report = found.report
    usual = {"platform": report.platforms, "os": report.systems}
    usual = {key: words for key, words in usual.items() if words}
    failures, renamed = [], {}
    for given in report.failures:
        scope = scopes.of_report(report.conditions.get(given.id, [usual]))
        scope.also_passed = given.id in report.intermittent
        is_pattern = parse_selector(given.id).has_wildcard
        outcome = given if is_pattern else complete(given)
        renamed[given.id] = outcome.id
        failures.append(
            Failure(outcome, scope, is_verbatim=is_pattern or given.id in report.verbatim)
        )
        found.causes.setdefault(cause_of(outcome.error), len(found.causes) + 1)
    if report.account:
        report.account.rename(renamed)
        report.account.causes = [
            (found.causes[cause_of(f.outcome.error)], f.outcome.id) for f in failures
        ]
        found.notes += _open_doubts(report.account, request)
    if request.cause:
        failures = _of_causes(found, failures, request)
    if not request.test:
        found.failures = failures
    for selector in request.test:
        named = [f for f in failures if _overlap(selector, f.outcome.id, root)]
        if not named and len({cause_for(f.outcome) for f in failures}) == 1:
            named = failures[:1]  # the report has one error, whichever test it names
        scope = scopes.of_report([usual])
        for failure in named or [Failure(Outcome(selector, Status.FAILED), scope)]:
            outcome = replace(failure.outcome, id=selector, is_class_unknown=False)
            found.failures.append(Failure(outcome, failure.scope))


def _open_doubts(account: Account, request: Request) -> list[str]:
    """Leave out those that a flag has settled."""
    flags = {
        "test": request.test,
        "error": request.error,
        "platform": request.platform or request.target,
        "os": request.system or request.target,
        "driver": request.driver or request.target,
    }
    return [doubt for subject, doubt in account.doubts if not flags[subject]]


def _of_causes(found: Findings, failures: list[Failure], request: Request) -> list[Failure]:
    if max(request.cause) > len(found.causes):
        raise SkipctlError(
            f"there is no cause {max(request.cause)}: this report has "
            f"{count(len(found.causes), 'cause')}; run with --dry-run and without --cause to see "
            "their numbers"
        )
    return [f for f in failures if found.causes[cause_of(f.outcome.error)] in request.cause]


def _overlap(first: str, second: str, root: Parts) -> bool:
    pairs = (first, second), (second, first)
    return any(parse_selector(a).matches(NodeId.parse(b), root) for a, b in pairs)
