"""The machine that a command was asked about: this one or a target, with any overrides."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

from skipctl.database.compiled import Catalog
from skipctl.machine.facts import Machine
from skipctl.machine.resolve import Overrides, apply_overrides


@dataclass(frozen=True)
class MachineChoice:
    overrides: Overrides = field(default_factory=Overrides)
    target: str | None = None

    @property
    def device(self) -> str | None:
        return self.overrides.with_environment({} if self.target else os.environ).device

    @property
    def is_given(self) -> bool:
        return self.target is not None or self.overrides != Overrides()

    def resolve(self, catalog: Catalog) -> Machine:
        if self.target is None:
            return catalog.this_machine(self.overrides.with_environment(os.environ), os.environ)
        return apply_overrides(
            catalog.target(self.target), self.overrides.with_environment({}), catalog.tags
        )

    def as_overrides(self, catalog: Catalog) -> Overrides:
        """Treat a target as a claim about this machine, for commands that really run tests."""
        if self.target is None:
            return self.overrides.with_environment(os.environ)
        target = self.resolve(catalog)
        return replace(
            self.overrides.with_environment({}),
            platform=target.pci_id or target.platform,
            os=target.os,
            driver=[f"{scale}={version}" for scale, version in target.driver.items()],
            tags=sorted(target.tags),
            packages=[f"{name}={version or ''}" for name, version in target.packages.items()],
        )
