"""Which target each stored run belongs to."""

from skipctl.database.compiled import Catalog
from skipctl.history.runs import Run
from skipctl.machine.facts import FACTS, Machine


class Fleet:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._machines: dict[int, tuple[object, Machine, str]] = {}

    def _known(self, run: Run) -> tuple[object, Machine, str]:
        if id(run.machine) not in self._machines:
            # The facts of later releases are passed over.
            keys = {*FACTS, "backend", "pci_id", "sources"}
            facts = {key: value for key, value in run.machine.items() if key in keys}
            machine = Machine.from_json(facts, self._catalog.table)
            self._machines[id(run.machine)] = run.machine, machine, self.target_of(machine)
        return self._machines[id(run.machine)]

    def machine(self, run: Run) -> Machine:
        return self._known(run)[1]

    def target(self, run: Run) -> str:
        """The target that it was recorded for, else the one that its machine is."""
        return run.target or self._known(run)[2]

    def target_of(self, machine: Machine) -> str:
        """Where no one target fits, name it by the facts that an update does not change."""
        fitting = {n: t for n, t in self._catalog.targets.items() if machine.satisfies(t)}
        # An `lts` machine is the `lts` target, though it also has all that the plain one declares.
        narrowest = [
            name
            for name, target in fitting.items()
            if all(target.satisfies(other) for other in fitting.values())
        ]
        if len(narrowest) == 1:
            return narrowest[0]
        lasting = {key: machine.get(key) for key in ("platform", "os", "tags", "env")}
        return Machine.from_json(lasting, self._catalog.table).describe()
