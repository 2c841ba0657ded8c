"""Changes of action that are offered on request: skip to xfail, and xfail to flaky."""

from collections.abc import Iterator, Sequence
from typing import Any

from skipctl.edit.editor import IssueEditor
from skipctl.features.prune.edits import Edit, record
from skipctl.features.prune.evidence_set import MachineResult
from skipctl.features.prune.rule_evidence import RuleEvidence, TargetEvidence
from skipctl.model.outcome import Outcome, Status
from skipctl.rules.conditions import Condition, describe, holds
from skipctl.rules.judge import is_known
from skipctl.rules.rules import Rule
from skipctl.rules.signatures import stable_signatures
from skipctl.support.text import count


def _is_plain_failure(run: Outcome) -> bool:
    return not run.is_fatal and all(
        error.status is Status.FAILED and not error.is_strict_xpass for error in run.each_error()
    )


def _failed_its_rehearsal(results: Sequence[MachineResult]) -> bool:
    """Such a test does harm by running, or fails only among others: no other action suits it."""
    return any(
        result.fails_after
        or result.breaks
        or (result.rehearsed and result.verdict == "still-failing")
        for result in (seen.result for seen in results)
    )


def _calls_for_xfail(results: Sequence[MachineResult], rule: Rule) -> bool:
    """An xfail runs the test and is strict, so every run must fail, without a crash or a hang."""
    return not rule.intermittent and all(
        r.result.verdict in ("still-failing", "changed")
        and all(map(_is_plain_failure, r.result.runs))
        for r in results
    )


def _calls_for_flaky(results: Sequence[MachineResult], rule: Rule) -> bool:
    """A failure of another kind is a new problem, which a flaky rule must not hide."""
    failures = [run for r in results for run in r.result.runs if run.is_failure]
    return any(r.result.verdict == "flaky" for r in results) and all(
        _is_plain_failure(run) and is_known(run, rule) for run in failures
    )


def reclassify(
    editor: IssueEditor, evidence: RuleEvidence, *, is_fleet_known: bool
) -> Iterator[Edit]:
    """Change the action target by target, then for the tests that call for it everywhere."""
    rule = evidence.rule
    calls_for = _calls_for_xfail if rule.action == "skip" else _calls_for_flaky
    ready = {
        target: {
            name
            for name, results in target.results.items()
            if target.hides(name)
            and evidence.test(name).names
            and not _failed_its_rehearsal(results)
            and calls_for(results, rule)
        }
        for target in evidence.targets
        if target.is_covered
    }
    common = set()
    if is_fleet_known:
        anywhere = set().union(*ready.values())
        common = {n for n in anywhere if all(n in ready[t] or not t.hides(n) for t in ready)}
    for target, names in ready.items():
        others = [other.machine for other in ready if other is not target]
        # The condition must not hold on a target where the test may still crash.
        apart = (c for c in target.conditions() if all(holds(c, m) is False for m in others))
        if condition := next(apart, None):
            yield from _change_action(editor, evidence, names - common, condition, [target])
    yield from _change_action(editor, evidence, common, {}, list(ready))


def _is_all_among(selector: str, names: set[str], target: TargetEvidence) -> bool:
    existing = target.existing(selector)
    return existing is not None and not any(map(target.hides, existing - names))


def _change_action(
    editor: IssueEditor,
    evidence: RuleEvidence,
    names: set[str],
    machines: Condition,
    targets: list[TargetEvidence],
) -> Iterator[Edit]:
    rule = evidence.rule
    whole = [
        text
        for text in rule.tests
        if not machines
        and not evidence.selected_by[text].isdisjoint(names)
        and all(_is_all_among(text, names, target) for target in targets)
    ]
    rest = names.difference(*(evidence.selected_by[text] for text in whole))
    single = list(evidence.exact_selectors(rest, names, targets))
    if not whole and not single:
        return
    action = "xfail" if rule.action == "skip" else "flaky"
    changed: dict[str, Any] = {"action": action}
    results = [r.result for t in targets for n in sorted(names) for r in t.results.get(n, ())]
    failures = [run for result in results for run in result.runs if run.is_failure]
    errors = [each.error for failure in failures for each in failure.each_error()]
    if not rule.error or not all(map(rule.expects, errors)):
        changed["error"] = stable_signatures(errors)
    if set(whole) == set(rule.tests):
        editor.set_action(rule, **changed)
    else:
        if machines:
            changed["when"] = {**targets[0].matched_condition, **machines}
        moved = editor.copy_of(rule, **changed, unless=rule.unless, tests=whole + single)
        editor.add_rules([moved])
        editor.remove_tests(rule, whole)
        if single:
            editor.add_exception(rule, machines, single)
    scope = f"{count(len(names), 'test')} on {describe(machines)}"
    description = f"{rule.action} to {action} for {scope}"
    if rule.action == "skip":
        description += "; this edit is not rehearsed, so run CI to see that no other test breaks"
    yield record(f"{rule.action}-to-{action}", description, names, targets)
