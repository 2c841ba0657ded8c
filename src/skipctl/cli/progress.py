"""Progress, on stderr: a bar on a terminal, plain lines in a log."""

import contextlib
import datetime
import os
import sys
import threading
import time
from collections.abc import Sequence

from skipctl.cli.output import STATUS_LINE, inform
from skipctl.model.outcome import Outcome, Status
from skipctl.support.text import count

_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.2


class _Display(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._has_bar = False
        self._done = self._total = 0
        self._lock = threading.RLock()

    def say(self, message: str) -> None:
        with self._lock, contextlib.suppress(OSError):  # a closed log must not cost the results
            inform(message)

    def _start(self, total: int, message: str) -> None:
        self._total = total
        self.say(message)
        if not self._has_bar and _is_terminal():
            self._has_bar = True
            ended = threading.Event()
            drawer = threading.Thread(target=self._draw_until, args=[ended], daemon=True)
            drawer.start()
            self.callback(drawer.join)
            self.callback(ended.set)

    def _draw_until(self, ended: threading.Event) -> None:
        """The clock goes on while a slow test runs."""
        start = time.monotonic()
        while True:
            bar = ("#" * (_BAR_WIDTH * self._done // max(self._total, 1))).ljust(_BAR_WIDTH, "-")
            elapsed = datetime.timedelta(seconds=int(time.monotonic() - start))
            STATUS_LINE.draw(f"[{bar}] {self._done}/{self._total} {elapsed} {self._tally()}")
            if ended.wait(_REDRAW_SECONDS):
                STATUS_LINE.draw("")
                return

    def _step(self, message: str) -> None:
        with self._lock:
            self._done += 1
            if not self._has_bar:
                self.say(f"[{self._done}/{self._total}] {message}")

    def _tally(self) -> str:
        return ""


def _is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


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
        for outcome in outcomes:
            if outcome.is_fatal:
                self.say(f"{outcome.id} left its process unusable; going on in a fresh one")
            elif outcome.status in (Status.CRASHED, Status.HUNG):
                self.say(f"{outcome.id} {outcome.status}")

    def file_finished(self, file: str) -> None:
        self._step(f"{file} ({self._tally()} so far)")

    def _tally(self) -> str:
        return f"{count(self._tests, 'test')}, {self._failures:,} failed"
