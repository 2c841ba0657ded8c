"""The machine that a command was asked about: this one or a target, with any overrides."""

import os
from dataclasses import dataclass, field

from skipctl.database.compiled import Catalog
from skipctl.machine.facts import Machine
from skipctl.machine.resolve import Overrides, apply_overrides


@dataclass(frozen=True)
class MachineChoice:
    overrides: Overrides = field(default_factory=Overrides)
    target: str | None = None

    @property
    def is_given(self) -> bool:
        return self.target is not None or self.overrides != Overrides()

    @property
    def all_overrides(self) -> Overrides:
        """With the SKIPCTL_ variables, which describe this machine and so never a target."""
        return self.overrides.with_environment(os.environ if self.target is None else {})

    @property
    def device(self) -> str | None:
        return self.all_overrides.device

    def resolve(self, catalog: Catalog) -> Machine:
        if self.target is None:
            return catalog.this_machine(self.all_overrides, os.environ)
        return apply_overrides(catalog.target(self.target), self.all_overrides, catalog.tags)
