"""Changes of action that are offered on request: skip to xfail, and xfail to flaky."""

from __future__ import annotations

from collections.abc import Sequence

from skipctl.database.emit import bare
from skipctl.edit.authoring import as_written
from skipctl.edit.draft import Draft, drop
from skipctl.features.prune.evidence_set import MachineResult
from skipctl.features.prune.narrowing import record
from skipctl.features.prune.rule_evidence import RuleEvidence, TargetEvidence
from skipctl.features.prune.unless_edits import exact_selectors
from skipctl.model.outcome import Status
from skipctl.rules.conditions import Condition, describe, holds
from skipctl.rules.judge import is_known
from skipctl.rules.rules import Rule
from skipctl.rules.signatures import stable_signatures
from skipctl.support.text import count


def _calls_for_xfail(sightings: Sequence[MachineResult], rule: Rule) -> bool:
    return not rule.intermittent and all(
        s.result.verdict in ("still-failing", "changed")
        and all(r.status is Status.FAILED for r in s.result.runs)
        for s in sightings
    )


def _calls_for_flaky(sightings: Sequence[MachineResult], rule: Rule) -> bool:
    failures = [run for s in sightings for run in s.result.runs if run.is_failure]
    return any(s.result.verdict == "flaky" for s in sightings) and all(
        run.status is Status.FAILED and is_known(run, rule) for run in failures
    )


def reclassify(draft: Draft, standing: RuleEvidence, *, is_fleet_known: bool) -> bool:
    """Change the action for the tests that call for it everywhere, then target by target."""
    rule = standing.rule
    calls_for = _calls_for_xfail if rule.action == "skip" else _calls_for_flaky
    ready = {
        on: {
            name
            for name, seen in on.sightings.items()
            if on.hides(name) and standing.ledger.test(name).names and calls_for(seen, rule)
        }
        for on in standing.on
        if on.is_covered
    }
    anywhere = set().union(*ready.values())
    common = {
        n
        for n in anywhere
        if is_fleet_known and all(n in ready[on] or not on.hides(n) for on in ready)
    }
    before = len(draft.edits)
    for on, names in ready.items():
        others = [other.machine for other in ready if other is not on]
        apart = (c for c in on.target.conditions() if all(holds(c, m) is False for m in others))
        if condition := next(apart, None):
            _move(draft, standing, names - common, condition, [on])
    _move(draft, standing, common, {}, list(ready))
    return len(draft.edits) > before


def _move(
    draft: Draft,
    standing: RuleEvidence,
    names: set[str],
    machines: Condition,
    targets: list[TargetEvidence],
) -> None:
    rule, data = standing.rule, draft.data_of(standing.rule)
    whole = [
        text
        for text in rule.tests
        if not machines
        and not standing.selected_by[text].isdisjoint(names)
        and all(
            (existing := on.existing(text)) is not None
            and all(n in names or not on.hides(n) for n in existing)
            for on in targets
        )
    ]
    single = list(
        exact_selectors(
            standing, names.difference(*(standing.selected_by[t] for t in whole)), names
        )
    )
    if not whole and not single:
        return
    changed: dict[str, object] = {"action": "xfail" if rule.action == "skip" else "flaky"}
    errors = [
        run.error
        for on in targets
        for name in sorted(names)
        for sighting in on.sightings.get(name, ())
        for run in sighting.result.runs
        if run.is_failure
    ]
    if not rule.error or not all(map(rule.expects, errors)):
        changed["error"] = bare(stable_signatures(errors))
    if rule.action == "skip" and draft.issue.kind in ("crash", "hang"):
        draft.data["kind"] = draft.issue.kind = "bug"
    if set(whole) == set(rule.tests):
        data.update({key: value for key, value in changed.items() if value})
    else:
        original = next((c for c in rule.when if holds(c, targets[0].machine) is not False), {})
        place = {"when": as_written({**original, **machines})} if machines else {}
        moved = {
            **data,
            **changed,
            **place,
            "unless": as_written(rule.unless),
            "tests": [*whole, *single],
        }
        draft.add_rule({key: value for key, value in moved.items() if value})
        drop(data, "tests", rule.tests, whole)
        if single:
            draft.exempt(rule, machines, single)
    description = (
        f"{rule.action} to {changed['action']} for {count(len(names), 'test')} on "
        f"{describe(machines)}"
    )
    record(draft, f"{rule.action}-to-{changed['action']}", description, names, targets)
