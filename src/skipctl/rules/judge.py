"""Is this the known failure? The plugin, verify, prune, check and add all ask here."""

from skipctl.model.outcome import Outcome, Status
from skipctl.rules.matcher import Decision
from skipctl.rules.rules import Rule

STATUS_OF_KIND = {"crash": Status.CRASHED, "hang": Status.HUNG}
KIND_OF_STATUS = {status: kind for kind, status in STATUS_OF_KIND.items()}


def fits_kind(action: str, kind: str) -> bool:
    """xfail and flaky rules let the test run, so they cannot hide a crash or a hang."""
    return kind not in STATUS_OF_KIND or action not in ("xfail", "flaky")


def is_known(failure: Outcome, rule: Rule) -> bool:
    """Whether a test failed in the way that the rule records."""
    if failure.victim_of:
        return False
    kind = rule.issue.kind
    is_crash = kind == "crash" and failure.is_fatal
    if STATUS_OF_KIND.get(kind, failure.status) is not failure.status and not is_crash:
        return False
    if rule.action in ("xfail", "flaky") and failure.ends_process:
        return False
    return rule.expects(failure.error)


def rules_expecting(failure: Outcome, decision: Decision) -> list[Rule]:
    """Return the rules that accept a failure. A test with a workaround has to pass."""
    return [r for r in decision.rules if r.action != "workaround" and is_known(failure, r)]
