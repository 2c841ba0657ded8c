"""Which target each stored run belongs to."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skipctl.database.compiled import Catalog
from skipctl.history.runs import Run
from skipctl.machine.facts import FACTS, Machine


class Fleet:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._declared = {name for target in catalog.targets.values() for name in target.packages}
        self._machines: dict[int, tuple[object, Machine]] = {}
        self._names: dict[str, tuple[str, str]] = {}
        self._names_by_identity: dict[int, tuple[object, tuple[str, str]]] = {}

    def _read(self, facts: Mapping[str, Any]) -> Machine:
        # The facts of later releases are passed over.
        keys = {*FACTS, "backend", "pci_id", "sources"}
        return Machine.from_json({k: v for k, v in facts.items() if k in keys}, self._catalog.table)

    def machine(self, run: Run) -> Machine:
        if id(run.machine) not in self._machines:
            self._machines[id(run.machine)] = run.machine, self._read(run.machine)
        return self._machines[id(run.machine)][1]

    def target(self, run: Run) -> str:
        """The target that it was recorded for, else the one that its machine is."""
        return run.target or self._names_of(run)[0]

    def target_at_any_version(self, run: Run) -> str:
        """Like `target`, but a machine stays its target when its driver or a package is updated."""
        return run.target or self._names_of(run)[1]

    def _names_of(self, run: Run) -> tuple[str, str]:
        if id(run.machine) not in self._names_by_identity:
            # Nightly builds make each run's machine new, but seldom in what the targets ask about.
            packages = run.machine.get("packages") or {}
            asked = {name: packages[name] for name in self._declared if name in packages}
            facts = {**run.machine, "packages": asked}
            key = json.dumps(facts)
            if key not in self._names:
                self._names[key] = self._name(self._read(facts))
            self._names_by_identity[id(run.machine)] = run.machine, self._names[key]
        return self._names_by_identity[id(run.machine)][1]

    def _name(self, machine: Machine) -> tuple[str, str]:
        name, targets = self.target_of(machine), self._catalog.targets
        if name in targets:
            return name, name
        unversioned = {n: replace(t, driver={}, packages={}) for n, t in targets.items()}
        return name, _narrowest(machine, unversioned) or name

    def target_of(self, machine: Machine) -> str:
        """Where no one target fits, name it by the facts that an update does not change."""
        if name := _narrowest(machine, self._catalog.targets):
            return name
        lasting = {key: machine.get(key) for key in ("platform", "os", "tags", "env")}
        return Machine.from_json(lasting, self._catalog.table).describe()


def _narrowest(machine: Machine, targets: Mapping[str, Machine]) -> str | None:
    """An `lts` machine is the `lts` target, though it also has all that the plain one declares."""
    fitting = {name: target for name, target in targets.items() if machine.satisfies(target)}
    names = [
        name
        for name, target in fitting.items()
        if all(target.satisfies(other) for other in fitting.values())
    ]
    return names[0] if len(names) == 1 else None
