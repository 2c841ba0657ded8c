"""Give skipctl the simulated machine, date and checkout in place of the real ones."""

import contextlib
import datetime
import os
from types import SimpleNamespace
from unittest import mock

from tests.simulator.ci import machine_of

QUIET = SimpleNamespace(say=lambda _: None, begin=lambda _: None, advance=lambda *_: None)
_FIRST_DAY = datetime.datetime(2025, 3, 3, tzinfo=datetime.timezone.utc)


class Surroundings:
    """The driver sets these before each command."""

    host = None
    head = None
    time = _FIRST_DAY

    def advance_to(self, day):
        midnight = _FIRST_DAY + datetime.timedelta(days=day)
        self.time = max(midnight, self.time + datetime.timedelta(minutes=10))

    def _machine(self, catalog, *_):
        return machine_of(self.host, catalog.table), True

    @contextlib.contextmanager
    def in_place(self, more):
        replacements = {
            "features.verify.run.verifying_machine": self._machine,
            "features.verify.run.now": lambda: self.time,
            "features.verify.run.current_commit": lambda _: self.head.sha,
            "features.prune.evidence_set.now": lambda: self.time,
            "runners.pool.Devices.is_visible": lambda *_: True,
            "runners.health._RECOVERY_SECONDS": 0,
            **more,
        }
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, clear=True))
            for name, replacement in replacements.items():
                stack.enter_context(mock.patch(f"skipctl.{name}", replacement))
            yield self
