"""Conditions that no machine can meet."""

import itertools

from skipctl.machine.facts import SYSTEMS, Machine
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.conditions import Condition, facts_in, holds
from skipctl.rules.relations import condition_covers
from skipctl.rules.rules import Rule

# The facts that limit each other: no `bmg` lacks fp64, and no Linux has a Windows driver.
_HARDWARE = ("platform", "os", "fp64", "driver")


def why_impossible(condition: Condition, table: PlatformTable) -> str | None:
    for fact, wanted in facts_in(condition):
        if reason := fact.why_impossible(wanted):
            return reason
    hardware = {key: condition[key] for key in _HARDWARE if key in condition}
    platforms, systems = condition.get("platform", [None]), condition.get("os", SYSTEMS)
    for platform, system in itertools.product(platforms, systems):
        machine = Machine.from_json({"platform": platform, "os": system}, table)
        if holds(hardware, machine) is not False:
            return None
    return f"no machine has this {' with this '.join(hardware)}"


def is_undone(rule: Rule, table: PlatformTable) -> bool:
    whole = [c for c in rule.unless if "tests" not in c or set(rule.tests) <= set(c["tests"])]
    return all(any(condition_covers(c, when, table) for c in whole) for when in rule.when or [{}])
