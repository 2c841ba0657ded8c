"""Progress, on stderr: a bar on a terminal, plain lines in a log."""

import contextlib
import sys
import threading
from collections.abc import Sequence

from rich import progress
from rich.console import Console

from skipctl.cli.output import inform
from skipctl.model.outcome import Outcome, Status
from skipctl.support.text import count


class _Display(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._bar: progress.Progress | None = None
        self._done = self._total = 0
        self._lock = threading.RLock()

    def say(self, message: str) -> None:
        with self._lock, contextlib.suppress(OSError):  # a closed log must not cost the results
            inform(message)

    def _start(self, total: int, message: str) -> None:
        self._total = total
        self.say(message)
        if sys.stderr.isatty():
            bar = progress.Progress(
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}"),
                console=Console(stderr=True),
                transient=True,
            )
            self._bar = self.enter_context(bar)
            self._task = bar.add_task("", total=total)

    def _step(self, message: str) -> None:
        with self._lock:
            self._done += 1
            if self._bar:
                self._bar.advance(self._task)
            else:
                self.say(f"[{self._done}/{self._total}] {message}")


class VerifyProgress(_Display):
    def begin(self, total: int) -> None:
        self._start(total, f"Running {count(total, 'test')} with the rules off")

    def advance(self, test: str, outcome: str) -> None:
        self._step(f"{outcome}: {test}")


class RunProgress(_Display):
    _tests = _failures = 0

    def begin(self, files: int) -> None:
        self._start(files, f"Running {count(files, 'file')}")

    def tests_finished(self, outcomes: Sequence[Outcome]) -> None:
        with self._lock:
            self._tests += len({outcome.id for outcome in outcomes})
            self._failures += len({outcome.id for outcome in outcomes if outcome.is_failure})
            if self._bar:
                self._bar.update(self._task, description=self._tally())
        for outcome in outcomes:
            if outcome.is_fatal:
                self.say(f"{outcome.id} left its process unusable; going on in a fresh one")
            elif outcome.status in (Status.CRASHED, Status.HUNG):
                self.say(f"{outcome.id} {outcome.status}")

    def file_finished(self, file: str) -> None:
        self._step(f"{file} ({self._tally()} so far)")

    def _tally(self) -> str:
        return f"{count(self._tests, 'test')}, {self._failures:,} failed"
