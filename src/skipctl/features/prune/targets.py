"""The targets on which a rule has to be proven, and the evidence that counts for each."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skipctl.features.prune.evidence_set import EvidenceFile
from skipctl.machine import drivers, packages
from skipctl.machine.facts import Machine
from skipctl.machine.platforms import UNKNOWN_GPU, PlatformTable
from skipctl.rules.conditions import Condition, holds
from skipctl.rules.machines import expand_condition
from skipctl.rules.rules import Rule


@dataclass(eq=False)
class Target:
    name: str
    machine: Machine
    sources: list[EvidenceFile] = field(default_factory=list)

    @property
    def marks(self) -> set[object]:
        """Its tags and run modes, of which another machine can have more."""
        return {*self.machine.tags, *self.machine.env.items()}

    def conditions(self) -> Iterator[Condition]:
        """Yield conditions that hold on it, the plainest first. A mapping can require one tag."""
        machine = self.machine
        plain: dict[str, Any] = {
            "platform": list(machine.lineage[:1]),
            "os": [machine.os] if machine.os else [],
            "env": {name: [value] for name, value in machine.env.items()},
        }
        versions = {
            "driver": {scale: [f"=={version}"] for scale, version in machine.driver.items()},
            "packages": {name: [str(version)] for name, version in machine.packages.items()},
        }
        for more in ({}, versions):
            for tags in [[tag] for tag in sorted(machine.tags)] or [[]]:
                condition = {k: v for k, v in {**plain, "tags": tags, **more}.items() if v}
                if condition and holds(condition, machine):
                    yield condition


def _satisfies(machine: Machine, target: Machine) -> bool:
    return (
        all(machine.is_platform(word) for word in target.lineage[:1])
        and target.os in (None, machine.os)
        and target.fp64 in (None, machine.fp64)
        and target.tags <= machine.tags
        and target.env.items() <= machine.env.items()
        and all(drivers.in_range(s, machine.driver.get(s, ""), v) for s, v in target.driver.items())
        and all(
            packages.in_range(machine.packages.get(n) or "", str(v))
            for n, v in target.packages.items()
        )
    )


def assign(targets: Sequence[Target], sources: Sequence[EvidenceFile]) -> None:
    """An `lts` machine's evidence is the `lts` target's, not also that of the one without tags."""
    for source in sources:
        satisfied = [target for target in targets if _satisfies(source.machine, target.machine)]
        for target in satisfied:
            if not any(target.marks < other.marks for other in satisfied):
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
    machines: dict[str, Machine] = {}

    def add(
        platform: str | None, system: str | None, tags: Sequence[str], env: Mapping[str, str]
    ) -> None:
        machine = Machine.from_json(
            {"platform": platform, "os": system, "tags": tags, "env": env}, table
        )
        machines[machine.describe()] = machine

    def add_as_seen(machine: Machine, platform: str | None) -> None:
        add(platform, machine.os, sorted(machine.tags), machine.env)

    named: list[dict[str, Any]] = []
    for condition in (c for rule in rules for c in rule.when if "platform" in c):
        for cell in expand_condition(condition, table):
            if cell["platform"][0] not in table.backends:
                named.append(
                    {key: cell[key] for key in ("platform", "os", "tags", "env") if key in cell}
                )
    for cell in named:
        seen = [source.machine for source in sources if holds(cell, source.machine)]
        if len({(machine.os, machine.tags) for machine in seen}) > 1:
            for machine in seen:
                add_as_seen(machine, cell["platform"][0])
            continue
        modes = cell.get("env", {})
        for values in itertools.product(*modes.values()):
            add(
                cell["platform"][0],
                cell.get("os", [None])[0],
                cell.get("tags", ()),
                dict(zip(modes, values, strict=True)),
            )
    for machine in (source.machine for source in sources):
        if not any(holds(cell, machine) for cell in named):
            add_as_seen(
                machine, machine.pci_id if machine.platform == UNKNOWN_GPU else machine.platform
            )
    targets = [Target(name, machine) for name, machine in machines.items()]
    assign(targets, sources)
    return targets
