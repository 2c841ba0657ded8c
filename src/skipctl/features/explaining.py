"""What the rules decide for a test, and why."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from skipctl.database.compiled import Catalog
from skipctl.database.inventory import Inventory, named_tests
from skipctl.machine.facts import Machine
from skipctl.model.nodeid import NodeId
from skipctl.rules.explanation import Reason, lookalikes, reasons, rules_with_word
from skipctl.rules.matcher import Decision
from skipctl.support.errors import SkipctlError

_LOOKALIKES_SHOWN = 5
_TESTS_WITH_LOOKALIKES = 50  # each search reads every selector


class Explanation(NamedTuple):
    id: str
    decision: Decision | None
    reasons: list[Reason]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        rules = [
            {"issue": r.issue.id, "rule": r.index, "selector": text, "applies": applies, "why": why}
            for r, text, applies, why in self.reasons
        ]
        for shown, reason in zip(rules, self.reasons, strict=True):
            if arguments := reason.rule.issue.reproduce:
                shown["reproduce"] = {"pytest_args": arguments}
        entry: dict[str, Any] = {
            "id": self.id,
            "action": None,
            "issues": [],
            "env": {},
            "rules": rules,
        }
        if decision := self.decision:
            entry |= {"action": decision.action, "issues": decision.issue_ids, "env": decision.env}
            if decision.conflict:
                entry["conflict"] = decision.conflict
        return entry


def explain(
    catalog: Catalog, machine: Machine, ids: Sequence[str], inventory: Inventory
) -> Iterator[Explanation]:
    """Explain the given ids; with none, every test of the inventory."""
    matcher = catalog.matcher(machine)
    tests = named_tests(ids, inventory, catalog.base) if ids else inventory
    for text, test in tests.items():
        found = reasons(catalog.rulesets, matcher, test)
        decision = matcher.decide(test) if found else None
        warnings = matcher.warnings(decision.rules) if decision else []
        if decision is None and 0 < len(ids) <= _TESTS_WITH_LOOKALIKES:
            found += itertools.islice(lookalikes(catalog.rules, test), _LOOKALIKES_SHOWN)
            if _is_partial(test):
                shown = {reason.rule for reason in found}
                related = rules_with_word(catalog.rules, text.strip(), inventory.values())
                if more := [reason for reason in related if reason.rule not in shown]:
                    found += more
                    warnings.append(
                        f"{text!r} was read as a whole id, but rules name tests that contain it; "
                        "give one test's id for its decision"
                    )
        yield Explanation(text, decision, found, warnings)


def _is_partial(test: NodeId) -> bool:
    """A name without a file, or a file without a name, may stand for many tests."""
    return bool(test.path) != bool(test.names)


def workaround_variables(
    catalog: Catalog, machine: Machine, test_id: str
) -> tuple[dict[str, str], list[str]]:
    """Return the variables that a test must run with, and any warnings."""
    matcher = catalog.matcher(machine)
    decision = matcher.decide(named_tests([test_id], {}, catalog.base)[test_id])
    if decision is None:
        return {}, []
    if decision.conflict:
        raise SkipctlError(decision.conflict)
    return decision.env, matcher.warnings(decision.rules)
