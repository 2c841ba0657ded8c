"""The machines that conditions name."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from skipctl.machine.facts import Machine
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.conditions import Condition
from skipctl.rules.rules import Rule


def expand_condition(condition: Condition, table: PlatformTable) -> Iterator[dict[str, Any]]:
    """Split a mapping into one for each platform, system and tag that it names."""
    values = {key: condition[key] for key in ("platform", "os", "tags") if key in condition}
    if "platform" in values:
        values["platform"] = [
            member for word in values["platform"] for member in table.members(word)
        ]
    for chosen in itertools.product(*values.values()):
        yield {**condition, **{key: [value] for key, value in zip(values, chosen, strict=True)}}


def machines_named(rules: Iterable[Rule], table: PlatformTable) -> dict[str, Machine]:
    """With no configured targets: a machine of unknown facts, and each that a condition names."""
    machines = [Machine(table)]
    for condition in (c for rule in rules for c in (*rule.when, *rule.unless)):
        for cell in expand_condition(condition, table):
            facts: dict[str, Any] = {key: cell[key][0] for key in ("platform", "os") if key in cell}
            facts["env"] = {name: values[0] for name, values in cell.get("env", {}).items()}
            machines.append(Machine.from_json({**facts, "tags": cell.get("tags")}, table))
    return {machine.describe(): machine for machine in machines}
