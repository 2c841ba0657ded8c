"""The one runner: ordered test ids and a context go in, and outcomes come out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skipctl.model.outcome import Outcome, Status
from skipctl.runners.context import RunContext
from skipctl.runners.process_result import ProcessResult
from skipctl.runners.supervisor import Child, StopSignal, python_command


@dataclass
class Batch:
    """The tests that one process ran, in order."""

    outcomes: list[Outcome]
    is_end_unexplained: bool = False
    """It crashed or hung at exit, and any of its tests may be the cause."""


@dataclass(frozen=True)
class Runner:
    context: RunContext
    stop: StopSignal

    def command(self, arguments: Sequence[str]) -> ProcessResult:
        with Child(self.context, self.stop) as child:
            child.start(arguments)
            return child.wait(self.context.timeout)

    def pytest(
        self, mode: str, files: Sequence[str] = (), tests: Sequence[str] = ()
    ) -> ProcessResult:
        """Start pytest to `list` files, `collect` tests or `run` them."""
        with Child(self.context, self.stop) as child:
            own = ["--capture=no", "--tb=line", "-o", f"cache_dir={child.scratch / 'cache'}"]
            task = {
                "mode": mode,
                "base": str(self.context.base),
                "files": list(map(self.context.path_of, files)),
                "tests": tests,
                "journal": str(child.journal),
                "arguments": [*self.context.pytest_arguments, *own],
            }
            path = child.scratch / "task"  # a file, since command lines are short on Windows
            path.write_text(json.dumps(task))
            child.start(python_command("journal", str(path)))
            return child.wait()

    def run_once(self, tests: Sequence[str]) -> Batch:
        """Run tests in one fresh process. Those that it did not reach are left out."""
        files = list(dict.fromkeys(test.partition("::")[0] for test in tests))
        process = self.pytest("run", files, tests)
        outcomes: dict[str, Outcome] = {}
        for outcome in process.outcomes:
            # Two items can have one id, and then the worse counts.
            if outcome.id not in outcomes or outcomes[outcome.id].passed:
                outcomes[outcome.id] = outcome
        if process.running:
            outcomes[process.running] = process.as_failure(process.running)
        elif not outcomes:
            reason = f"not collected this time. {_why_nothing_ran(process)}".strip()
            return Batch([Outcome(test, Status.SKIPPED, reason) for test in tests])
        elif not process.is_clean and len(outcomes) == len(tests):
            for test in [outcome.id for outcome in outcomes.values() if outcome.passed]:
                outcomes[test] = process.as_failure(test, " at exit")
            return Batch(list(outcomes.values()), is_end_unexplained=len(outcomes) > 1)
        return Batch(list(outcomes.values()))

    def run(self, tests: Sequence[str]) -> Iterator[Batch]:
        """Run each test once, going on in a new process after a crash or a hang."""
        while tests:
            batch = self.run_once(tests)
            yield batch
            reached = {outcome.id for outcome in batch.outcomes}
            tests = [test for test in tests if test not in reached]


def _why_nothing_ran(process: ProcessResult) -> str:
    for failure in process.import_failures.values():
        return failure.error
    return "" if process.is_clean else process.as_failure("").error
