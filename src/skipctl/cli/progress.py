"""The verifier's progress, on stderr: a bar on a terminal, plain lines in a log."""

import contextlib
import sys

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from skipctl.cli.output import inform
from skipctl.results.evidence import Result
from skipctl.support.text import count


class ProgressDisplay(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._done = self._total = 0

    def say(self, message: str) -> None:
        with contextlib.suppress(OSError):  # a closed log must not cost the evidence
            inform(message)

    def begin(self, total: int) -> None:
        self._total = total
        self.say(f"Running {count(total, 'test')} with the rules off")
        if sys.stderr.isatty():
            columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
            self._bar = self.enter_context(
                Progress(*columns, console=Console(stderr=True), transient=True)
            )
            self._bar.add_task("verify", total=total)

    def advance(self, results: list[Result]) -> None:
        self._done += 1
        if self._bar:
            self._bar.advance(TaskID(0))
        else:
            verdicts = "/".join(dict.fromkeys(result.verdict for result in results))
            self.say(f"[{self._done}/{self._total}] {verdicts}: {results[0].test}")
