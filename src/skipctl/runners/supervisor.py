"""Start a child, follow its journal, keep its deadline, and outlive whatever it does."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skipctl.model.outcome import Status
from skipctl.support.processes import describe_exit
from skipctl.support.text import strip_ansi

Event = dict[str, Any]

_POLL_SECONDS = 0.02
_KILL_SECONDS = 10
_START_SECONDS = 60
_MINIMUM_IMPORT_SECONDS = 15
_OUTPUT_BYTES = 16_000
# `python -m` would put the working directory on sys.path, where a test folder can shadow a package.
_BOOTSTRAP = (
    "import sys; sys.path[:] = filter(None, sys.path);"
    "from skipctl.runners.{} import main; main(sys.argv[1:])"
)


class StoppedError(Exception):
    """The whole run is over: interrupted, out of time, or on a broken GPU."""


class StopSignal:
    def __init__(self, budget: float | None = None) -> None:
        self.reason: str | None = None
        self.is_interrupted = False
        self._deadline = None if budget is None else time.monotonic() + budget

    def set(self, reason: str) -> None:
        self.reason = self.reason or reason

    def interrupt(self) -> None:
        self.is_interrupted = True
        self.set("interrupted")

    def check(self) -> None:
        if self._deadline is not None and time.monotonic() > self._deadline:
            self.set("the time budget ran out")
        if self.reason:
            raise StoppedError(self.reason)


@dataclass
class ProcessResult:
    """How a child ended. `status` is None if it hung, or could not be started."""

    events: list[Event] = field(default_factory=list)
    status: int | None = None
    hung_after: float | None = None
    output: str = ""
    """The end of what it printed since the last test started."""
    silent_seconds: float = 0

    @property
    def is_clean(self) -> bool:
        ends = [event["status"] for event in self.events if event["event"] == "end"]
        return bool(ends) and ends[0] == self.status

    def as_failure(self, moment: str = "") -> tuple[Status, str]:
        """Return the outcome and the error of whatever was running."""
        if self.hung_after is not None:
            return Status.HUNG, f"timed out after {self.hung_after:g} s{moment}"
        cause = "killed" if self.status is None else describe_exit(self.status)
        return Status.CRASHED, f"crashed{moment}: {cause}\n{self.output}".strip()


@dataclass(frozen=True)
class Launcher:
    """How children are started: where, with what, and with how much time."""

    folder: Path
    environment: Mapping[str, str]
    pytest_arguments: Sequence[str]
    timeout: float
    import_timeout: float | None
    stop: StopSignal

    def pytest(
        self, mode: str, files: Sequence[str] = (), tests: Sequence[str] = ()
    ) -> ProcessResult:
        with _scratch() as scratch:
            journal = scratch / "journal"
            journal.touch()
            own = ["--capture=no", "--tb=line", "-o", f"cache_dir={scratch / 'cache'}"]
            task = {
                "mode": mode,
                "files": files,
                "tests": tests,
                "journal": str(journal),
                "arguments": [*self.pytest_arguments, *own],
            }
            # Through a file, since command lines are short on Windows.
            (scratch / "task").write_text(json.dumps(task))
            command = [sys.executable, "-c", _BOOTSTRAP.format("journal"), str(scratch / "task")]
            with open(journal, "rb", buffering=0) as stream:
                first_deadline = max(self._deadline_after({"event": "import"}), _START_SECONDS)
                return self._supervise(command, scratch, first_deadline, _follower(stream.read))

    def command(self, arguments: Sequence[str]) -> ProcessResult:
        with _scratch() as scratch:
            return self._supervise(arguments, scratch, self.timeout, list)

    def _deadline_after(self, event: Event) -> float:
        if event["event"] == "start":
            return self.timeout
        if event["event"] == "deadline":
            return min(self.timeout, float(event["seconds"]))
        return self.import_timeout or max(self.timeout, _MINIMUM_IMPORT_SECONDS)

    def _supervise(
        self, command: Sequence[str], scratch: Path, allowed: float, news: Callable[[], list[Event]]
    ) -> ProcessResult:
        self.stop.check()
        ending = ProcessResult()
        log = scratch / "output"
        output_start = previous_size = 0
        last_event = time.monotonic()
        with self._kept(command, log) as keeper:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    keeper.wait(_POLL_SECONDS)
                has_exited = keeper.returncode is not None
                size = log.stat().st_size
                for event in news():
                    ending.events.append(event)
                    allowed, last_event = self._deadline_after(event), time.monotonic()
                    if event["event"] == "start":
                        output_start = previous_size
                previous_size = size
                ending.silent_seconds = time.monotonic() - last_event
                self.stop.check()
                if has_exited:
                    status = keeper.stdout.read() if keeper.stdout else b""
                    ending.status = int(status) if status else None
                    break
                if ending.silent_seconds > allowed:
                    ending.hung_after = allowed
                    break
        ending.output = _excerpt(log, output_start)
        return ending

    @contextlib.contextmanager
    def _kept(self, command: Sequence[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
        with open(log, "wb") as output:
            keeper = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP.format("keeper"), *command],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        assert keeper.stdin and keeper.stdout
        try:
            yield keeper
        finally:
            keeper.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                keeper.wait(_KILL_SECONDS)  # a process stuck in a kernel driver cannot be reaped
            keeper.stdout.close()


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="skipctl-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _follower(read: Callable[[], bytes]) -> Callable[[], list[Event]]:
    unfinished = b""

    def news() -> list[Event]:
        nonlocal unfinished
        *lines, unfinished = (unfinished + read()).split(b"\n")
        return [json.loads(line) for line in lines]

    return news


def _excerpt(log: Path, start: int) -> str:
    """Return the last output, without the stack dump that follows a fatal error."""
    with open(log, "rb") as stream:
        stream.seek(max(start, os.fstat(stream.fileno()).st_size - 8 * _OUTPUT_BYTES))
        lines = strip_ansi(stream.read().decode(errors="replace")).splitlines()
    noise = ('  File "', "Thread 0x", "Current thread 0x", "Extension modules:")
    return "\n".join(line for line in lines if line and not line.startswith(noise))[-_OUTPUT_BYTES:]
