"""The machine that ran each reported test: from the run's record, the flags, or detection."""

import json
from dataclasses import replace

from pydantic import TypeAdapter

from skipctl.database.choice import MachineChoice
from skipctl.database.compiled import Catalog
from skipctl.machine.facts import FACTS, Machine
from skipctl.machine.platforms import PlatformTable
from skipctl.machine.resolve import apply_overrides
from skipctl.rules.matcher import Matcher
from skipctl.support.errors import SkipctlError


class RunMachines:
    """A target or a device replaces the recorded machine. Any other flag replaces its own fact."""

    def __init__(self, catalog: Catalog, choice: Machine | MachineChoice) -> None:
        self._catalog = catalog
        self._choice = choice
        self._matchers: dict[str | None, Matcher] = {}

    @property
    def used(self) -> list[Matcher]:
        return list(self._matchers.values()) or [self.matcher(None)]

    def matcher(self, recorded: str | None) -> Matcher:
        """`recorded` is `Origin.machine`. Raise ValueError if it is damaged."""
        choice = self._choice
        if isinstance(choice, Machine) or choice.target is not None or choice.overrides.device:
            recorded = None
        if recorded not in self._matchers:
            self._matchers[recorded] = self._catalog.matcher(self._machine(recorded))
        return self._matchers[recorded]

    def _machine(self, recorded: str | None) -> Machine:
        if isinstance(self._choice, Machine):
            return self._choice
        if recorded is None:
            return self._choice.resolve(self._catalog)
        own = recorded_machine(recorded, self._catalog.table)
        overrides = self._choice.overrides
        machine = apply_overrides(own, overrides, self._catalog.tags)
        if machine.backend != own.backend and not overrides.driver:
            return replace(machine, driver={})  # it is another vendor's
        return machine


def recorded_machine(recorded: str, table: PlatformTable) -> Machine:
    """Raise ValueError if the machine's JSON is damaged."""
    types = {key: fact.stored_type for key, fact in FACTS.items()}
    types.update(backend=str, pci_id=str)
    try:
        # The facts of later releases are passed over.
        facts = {
            key: TypeAdapter(types[key]).validate_python(value)
            for key, value in json.loads(recorded).items()
            if key in types and value is not None
        }
        return Machine.from_json(facts, table)
    except (AttributeError, KeyError, TypeError, RecursionError, SkipctlError) as error:
        raise ValueError(str(error)) from None
