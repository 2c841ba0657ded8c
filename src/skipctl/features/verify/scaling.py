"""How often to repeat a test that the history shows to flake on this target."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skipctl.database.compiled import Catalog
from skipctl.features.verify.verdicts import TestToVerify
from skipctl.history.address import Address
from skipctl.history.fleet import Fleet
from skipctl.history.runs import Entry
from skipctl.machine.facts import Machine
from skipctl.model.flakiness import is_steady, repeats_needed
from skipctl.model.outcome import Status


class Flake(NamedTuple):
    test: TestToVerify
    failures: int
    runs: int
    repeats: int


class FlakeFinder:
    def __init__(
        self, address: Address, catalog: Catalog, machine: Machine, target: str | None
    ) -> None:
        """Raise if the history cannot be used, before any test is collected."""
        from skipctl.history.store import open_history

        with open_history(address) as history:
            history.runs()
        self._address = address
        self._fleet = Fleet(catalog)
        self._target = target or self._fleet.target_of(machine)

    def find(self, tests: Sequence[TestToVerify]) -> Iterator[Flake]:
        from skipctl.history.store import open_history

        with open_history(self._address) as history:
            runs = [r for r in history.runs() if self._fleet.target(r) == self._target]
            entries = dict(history.entries({test.id for test in tests}, runs))
        for test in tests:
            ran = [e for e in entries.get(test.id, ()) if e.outcome.status is not Status.SKIPPED]
            if _has_flaked(test, ran):
                has_failed = [not entry.outcome.passed for entry in ran]
                yield Flake(test, sum(has_failed), len(ran), repeats_needed(has_failed))


def _has_flaked(test: TestToVerify, ran: Sequence[Entry]) -> bool:
    if any(entry.outcome.status is Status.RERUN for entry in ran):
        return True
    has_failed = [not entry.outcome.passed for entry in ran]
    # Where no rule says otherwise, a test that has failed ever since it broke is no flake.
    has_just_broken = sum(has_failed) > 1 and has_failed == sorted(has_failed)
    if has_just_broken and not any(rule.is_flaky_or_intermittent for rule in test.rules):
        return False
    return not is_steady(has_failed)
