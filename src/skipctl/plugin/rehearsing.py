"""In verify's rehearsal, the rules are on except for the tests that are about to be freed."""

from skipctl.database.compiled import Catalog
from skipctl.machine.facts import Machine
from skipctl.model.nodeid import NodeId, Parts, relative_path
from skipctl.pytest_io.handover import Freed
from skipctl.rules.matcher import Decision, Matcher


class FreeingMatcher(Matcher):
    def __init__(self, catalog: Catalog, machine: Machine, freed: Freed) -> None:
        super().__init__(catalog.rulesets, machine)
        self._base = catalog.base
        self._freed = freed

    def decide(self, test: NodeId) -> Decision | None:
        return None if test.text(self._base) in self._freed.tests else super().decide(test)

    def decide_file(self, path: Parts) -> Decision | None:
        is_freed = relative_path(path, self._base) in self._freed.files
        return None if is_freed else super().decide_file(path)
