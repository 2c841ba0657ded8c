"""The machines that conditions name."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from skipctl.machine.facts import Machine
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.conditions import Condition, facts_in
from skipctl.rules.rules import Rule


def combinations(choices: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for chosen in itertools.product(*choices.values()):
        yield dict(zip(choices, chosen, strict=True))


def expand_condition(condition: Condition, table: PlatformTable) -> Iterator[dict[str, Any]]:
    """Split a mapping into one for each platform, system and tag that it names."""
    choices = {fact.key: fact.split(wanted, table) for fact, wanted in facts_in(condition)}
    return ({**condition, **chosen} for chosen in combinations(choices))


def identity_part(condition: Condition) -> dict[str, Any]:
    """Keep the keys that tell targets apart, which versions do not."""
    return {fact.key: wanted for fact, wanted in facts_in(condition) if fact.role == "identity"}


def example_machines(condition: Condition, table: PlatformTable) -> Iterator[Machine]:
    choices = {fact.key: fact.examples(v) for fact, v in facts_in(identity_part(condition))}
    return (Machine.from_json(facts, table) for facts in combinations(choices))


def machines_named(rules: Iterable[Rule], table: PlatformTable) -> dict[str, Machine]:
    """With no configured targets: a machine of unknown facts, and each that a condition names."""
    machines = [Machine(table)]
    for condition in (c for rule in rules for c in (*rule.when, *rule.unless)):
        machines += [next(example_machines(c, table)) for c in expand_condition(condition, table)]
    return {machine.describe(): machine for machine in machines}
