"""After a hang, check that the GPU still works, so that a dead one condemns no test."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from skipctl.features.verify.batches import Attempt, run_process
from skipctl.features.verify.verdicts import TestToVerify
from skipctl.model.outcome import Status
from skipctl.runners.supervisor import Launcher

_RECOVERY_SECONDS = 3
_CANARIES = 2
_FAILURES_IN_A_ROW = 3


class _Failure(NamedTuple):
    started: float
    attempt: Attempt


class Health:
    """The configured command decides; else a new probe, and a test that has passed in this run.

    With no such test yet, the run goes on until one passes. If only failures follow the hang, tests
    that no rule hides are asked.
    """

    def __init__(
        self,
        command: Sequence[str],
        reprobe: Callable[[Launcher], bool] | None,
        unhidden: Sequence[TestToVerify],
    ) -> None:
        self._command = command
        self._reprobe = reprobe
        self._unhidden = unhidden
        self._passed: dict[TestToVerify, None] = {}
        self._in_doubt: list[_Failure] = []
        """A hang, and the failures since."""
        self._lock = threading.Lock()
        self.broken_by: Attempt | None = None
        self.broken_since = 0.0

    def observe(self, launcher: Launcher, attempts: list[Attempt]) -> None:
        with self._lock:  # while one child checks the GPU, the others record nothing
            launcher.stop.check()
            for attempt in attempts:
                if attempt.run.passed:
                    self._in_doubt.clear()
                    if not any(rule.is_flaky_or_intermittent for rule in attempt.trial.rules):
                        self._passed[attempt.trial] = None
                elif attempt.run.status is Status.HUNG or (
                    self._in_doubt and attempt.run.is_failure
                ):
                    self._in_doubt.append(_Failure(time.monotonic() - attempt.run.seconds, attempt))
            if self._in_doubt and any(attempt.run.status is Status.HUNG for attempt in attempts):
                steady = [trial for trial in self._passed if not trial.has_failed]
                self._examine(launcher, steady[:_CANARIES])
            if len({failure.attempt.trial for failure in self._in_doubt}) >= _FAILURES_IN_A_ROW:
                self.conclude(launcher)

    def conclude(self, launcher: Launcher) -> None:
        """Settle a doubt that has begun to cost other tests their verdicts."""
        attempts = {failure.attempt.trial: failure.attempt for failure in self._in_doubt}
        if len(attempts) < 2 or self.broken_by:
            return
        self._examine(launcher, self._unhidden)
        unexpected = [
            trial
            for trial, attempt in attempts.items()
            if attempt.run.status is Status.HUNG
            and all(rule.issue.kind != "hang" for rule in trial.rules)
        ]
        if self._in_doubt and len(unexpected) >= _FAILURES_IN_A_ROW:
            self._give_up(launcher, f"{len(unexpected)} tests hung, and none passed")

    def _examine(self, launcher: Launcher, canaries: Sequence[TestToVerify]) -> None:
        if self._symptom(launcher, canaries):
            time.sleep(_RECOVERY_SECONDS)
            if symptom := self._symptom(launcher, canaries):
                self._give_up(launcher, symptom)
        if self._command or canaries:
            self._in_doubt.clear()

    def _give_up(self, launcher: Launcher, symptom: str) -> None:
        self.broken_since, self.broken_by = self._in_doubt[0]
        launcher.stop.set(
            f"the GPU stays broken after {self.broken_by.trial.id} hung ({symptom}); "
            "reset it, then go on with --resume"
        )
        launcher.stop.check()

    def _symptom(self, launcher: Launcher, canaries: Sequence[TestToVerify]) -> str | None:
        if self._command:
            return None if launcher.command(self._command).status == 0 else "the health check fails"
        if self._reprobe and not self._reprobe(launcher):
            return "the runtime no longer opens it"
        if canaries and all(run_process(launcher, [trial])[0].run.is_failure for trial in canaries):
            return f"{canaries[0].id}, which should pass, fails too"
        return None
