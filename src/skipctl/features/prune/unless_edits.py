"""Exceptions under `unless`: the edit for proof that no simpler one can express."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from skipctl.edit.authoring import Data, as_written
from skipctl.edit.draft import Draft
from skipctl.features.prune.narrowing import record
from skipctl.features.prune.rule_evidence import RuleEvidence, State, TargetEvidence
from skipctl.features.prune.targets import Target
from skipctl.rules.conditions import Condition, describe, holds
from skipctl.support.text import count


def exact_selectors(
    standing: RuleEvidence, names: set[str], allowed: set[str]
) -> dict[str, set[str]]:
    """Spell tests as selectors, leaving out any that would also match a test beyond `allowed`."""
    matches = standing.matching(standing.spelling(name) for name in sorted(names))
    return {text: found for text, found in matches.items() if found and found <= allowed}


def exempt_everywhere(draft: Draft, standing: RuleEvidence, *, count_gone: bool) -> bool:
    """Exempt the tests that every target agrees on, and fold away their exceptions by machine."""
    rule = standing.rule
    free = standing.free_everywhere(count_gone=count_gone)
    already = standing.exempt_on_every_machine
    selectors = exact_selectors(standing, free.difference(*already.values()), free)
    if not selectors:
        return False
    draft.drop_exceptions(rule, lambda _, text: text in selectors)
    draft.exempt(rule, {}, selectors)
    tests = set().union(*selectors.values())
    record(
        draft, "exempt", f"exempt {count(len(tests), 'test')} on every machine", tests, standing.on
    )
    return True


class TargetException:
    """The exception for what is proven on one target."""

    def __init__(
        self, draft: Draft, standing: RuleEvidence, on: TargetEvidence, targets: Sequence[Target]
    ) -> None:
        self._draft = draft
        self._standing = standing
        self._rule = standing.rule
        self._on = on
        self._targets = targets
        self.freed = {name for name in on.fixed if on.hides(name)}

    def add(self, *, by_driver: bool) -> bool:
        on = self._on
        selectors = self._selectors()
        if not selectors or (by_driver and not on.proven_driver):
            return False
        bound = (
            {"driver": {s: [f">={v}"] for s, v in on.proven_driver.items()}} if by_driver else {}
        )
        options = [{**condition, **bound} for condition in on.target.conditions()]
        for condition in sorted(
            options, key=lambda option: len(self._also_freed(option, selectors))
        ):
            kept = [
                self._kept_rule(other, selectors)
                for other in self._also_freed(condition, selectors)
            ]
            if all(kept):
                self._write(condition, selectors, list(filter(None, kept)))
                return True
        return False

    def _selectors(self) -> dict[str, set[str]]:
        """A selector that is proven whole is exempted as it is written, the rest test by test."""
        on, standing = self._on, self._standing
        whole = {
            text: standing.selected_by[text]
            for text, state in on.states.items()
            if state == State.PROVEN and not standing.selected_by[text].isdisjoint(self.freed)
        }
        allowed = {name for name in standing.known if name in on.fixed or not on.hides(name)}
        return {
            **whole,
            **exact_selectors(standing, self.freed.difference(*whole.values()), allowed),
        }

    def _also_freed(
        self, condition: Condition, selectors: dict[str, set[str]]
    ) -> list[TargetEvidence]:
        def is_proven(other: TargetEvidence, text: str) -> bool:
            if text in other.states:
                return other.states[text] in (State.EXEMPT, State.PROVEN)
            return all(name in other.fixed or not other.hides(name) for name in selectors[text])

        return [
            other
            for other in self._standing.on
            if other is not self._on
            and other.is_covered
            and holds(condition, other.machine)
            and not (
                other.is_clear if self._on.is_clear else all(is_proven(other, t) for t in selectors)
            )
        ]

    def _kept_rule(self, other: TargetEvidence, selectors: dict[str, set[str]]) -> Data | None:
        """Return a rule that goes on hiding the tests on `other`, but not on the proven target."""
        rule, proven = self._rule, self._on.machine
        original = next((c for c in rule.when if holds(c, other.machine) is not False), {})
        inherited = {k: v for k, v in original.items() if k not in ("platform", "os", "tags")}
        lacking = sorted(proven.tags - other.machine.tags)
        for condition in other.target.conditions():
            for more in ([], [{"tags": lacking}] if lacking else []):
                data: dict[str, Any] = {
                    **self._draft.data_of(rule),
                    "when": as_written({**condition, **inherited}),
                    "unless": as_written([*rule.unless, *more]),
                    "tests": rule.tests if self._on.is_clear else list(selectors),
                }
                data = {key: value for key, value in data.items() if value}
                kept = self._draft.compile(data)
                is_within = all(
                    rule.covers(t.machine) for t in self._targets if kept.covers(t.machine)
                )
                if is_within and kept.covers(other.machine) and not kept.covers(proven):
                    return data
        return None

    def _write(
        self, condition: Condition, selectors: dict[str, set[str]], kept: list[Data]
    ) -> None:
        draft, rule = self._draft, self._rule
        for data in kept:
            draft.add_rule(data)
        wider = set().union(*(names for text, names in selectors.items() if text in rule.tests))
        spelled = {self._standing.spelling(name) for name in wider} - selectors.keys()
        draft.exempt(rule, condition, None if self._on.is_clear else selectors)
        draft.drop_exceptions(
            rule, lambda machines, text: machines == condition and text in spelled
        )
        tests = self.freed & set().union(*selectors.values())
        description = f"exempt {count(len(tests), 'test')} on {describe(condition)}"
        description += f", and keep {count(len(kept), 'rule')} for unproven targets" if kept else ""
        record(
            draft,
            "driver-bound" if "driver" in condition else "exempt",
            description,
            tests,
            [self._on],
        )
