"""The targets on which a rule has to be proven, and the evidence that counts for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skipctl.features.prune.evidence_set import EvidenceFile
from skipctl.machine.facts import FACTS, Machine
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.conditions import Condition, holds
from skipctl.rules.machines import combinations, example_machines, expand_condition, identity_part
from skipctl.rules.rules import Rule


@dataclass(eq=False)
class Target:
    name: str
    machine: Machine
    sources: list[EvidenceFile] = field(default_factory=list)

    @property
    def tags_and_env(self) -> set[object]:
        """A machine can have more of these than a target declares, and still satisfy it."""
        return {*self.machine.tags, *self.machine.env.items()}

    def conditions(self) -> Iterator[Condition]:
        """Yield conditions that hold on it: first without its versions, then with them."""
        choices: dict[str, list[Any]] = {}
        for role in ("identity", "version"):
            for key, fact in FACTS.items():
                if fact.role == role and (values := fact.conditions_for(self.machine)):
                    choices[key] = values
            yield from (c for c in combinations(choices) if c and holds(c, self.machine))


def assign(targets: Sequence[Target], sources: Sequence[EvidenceFile]) -> None:
    """An `lts` machine's evidence is the `lts` target's, not also that of the one without tags."""
    for source in sources:
        # Evidence that leaves a declared fact unknown proves nothing about the target.
        satisfied = [target for target in targets if source.machine.satisfies(target.machine)]
        for target in satisfied:
            if not any(target.tags_and_env < other.tags_and_env for other in satisfied):
                target.sources.append(source)


def configured_targets(
    machines: Mapping[str, Machine], sources: Sequence[EvidenceFile]
) -> list[Target]:
    targets = [Target(name, machine) for name, machine in machines.items()]
    assign(targets, sources)
    return targets


def names_its_platforms(rule: Rule, table: PlatformTable) -> bool:
    """A backend, or no platform at all, stands for more machines than any evidence can."""
    return bool(rule.when) and all(
        "platform" in condition and table.backends.isdisjoint(condition["platform"])
        for condition in rule.when
    )


def infer_targets(
    rules: Sequence[Rule], sources: Sequence[EvidenceFile], table: PlatformTable
) -> list[Target]:
    """With no configured targets: the platforms that the rules name, and the machines seen."""
    named = [
        identity_part(cell)
        for rule in rules
        for condition in rule.when
        for cell in expand_condition(condition, table)
        if "platform" in cell and cell["platform"][0] not in table.backends
    ]
    machines: list[Machine] = []
    for cell in named:
        seen = [source.machine for source in sources if holds(cell, source.machine)]
        # A fix on Linux says nothing of Windows, nor one on `lts` of `rolling`.
        if len({(machine.os, machine.tags) for machine in seen}) > 1:
            machines += [_as_target(machine, cell["platform"][0]) for machine in seen]
        else:
            machines += example_machines(cell, table)
    for source in sources:
        if not any(holds(cell, source.machine) for cell in named):
            machines.append(_as_target(source.machine, source.machine.platform_word))
    return configured_targets({machine.describe(): machine for machine in machines}, sources)


def _as_target(machine: Machine, platform: str | None) -> Machine:
    facts = {key: machine.get(key) for key, fact in FACTS.items() if fact.role == "identity"}
    return Machine.from_json({**facts, "platform": platform}, machine.table)
