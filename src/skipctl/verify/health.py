"""After a hang, check that the GPU still works, so that a dead one condemns no test."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence

from skipctl.verify.batches import Attempt, run_process
from skipctl.verify.supervisor import Launcher
from skipctl.verify.verdicts import Trial

_RECOVERY_SECONDS = 3
_CANARIES = 2
_UNEXPLAINED_HANGS = 3


class Health:
    def __init__(
        self,
        command: Sequence[str],
        reprobe: Callable[[Launcher], bool] | None,
        unhidden: Sequence[Trial],
    ) -> None:
        self._command = command
        self._reprobe = reprobe
        self._unhidden = unhidden
        self._passed: list[Trial] = []
        self._hangs: list[tuple[float, Attempt]] = []
        self._lock = threading.Lock()
        self.broken_by: Attempt | None = None
        self.broken_since = 0.0

    def observe(self, launcher: Launcher, attempts: list[Attempt]) -> None:
        with self._lock:
            for attempt in attempts:
                if attempt.run.outcome == "hung":
                    self._hangs.append((time.monotonic() - attempt.run.seconds, attempt))
                    continue
                self._hangs.clear()
                if attempt.run.outcome == "passed" and not any(
                    r.is_unsteady for r in attempt.trial.rules
                ):
                    self._passed.append(attempt.trial)
            hangs = list(self._hangs)
        if not any(attempt.run.outcome == "hung" for attempt in attempts) or not hangs:
            return
        symptom = self._symptom(launcher)
        if symptom:
            time.sleep(_RECOVERY_SECONDS)
            symptom = self._symptom(launcher)
        culprit = hangs[-1]
        if not (self._command or self._canaries()):
            unexplained = {
                a.trial for _, a in hangs if all(r.issue.kind != "hang" for r in a.trial.rules)
            }
            if not symptom and len(unexplained) >= _UNEXPLAINED_HANGS:
                symptom, culprit = f"{len(unexplained)} tests hung in a row", hangs[0]
        if symptom:
            self.broken_since, self.broken_by = culprit
            launcher.stop.set(
                f"the GPU stays broken after {culprit[1].trial.id} hung ({symptom}); "
                "reset it, then go on with --resume"
            )
            launcher.stop.check()

    def _canaries(self) -> Sequence[Trial]:
        steady = [trial for trial in dict.fromkeys(self._passed) if not trial.has_failed]
        return steady[:_CANARIES] or self._unhidden

    def _symptom(self, launcher: Launcher) -> str | None:
        if self._command:
            return None if launcher.command(self._command).status == 0 else "the health check fails"
        if self._reprobe and not self._reprobe(launcher):
            return "the runtime no longer opens it"
        failing = None
        for canary in self._canaries():
            if not run_process(launcher, [canary])[0].run.is_failure:
                return None
            failing = f"{canary.id}, which should pass, fails too"
        return failing
