"""The one runner: ordered test ids and a context go in, and outcomes come out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skipctl.model.outcome import Outcome, Status, join_errors
from skipctl.runners.context import RunContext
from skipctl.runners.process_result import ProcessResult
from skipctl.runners.supervisor import Child, StopSignal, python_command


@dataclass
class Batch:
    """The tests that one process ran, in order."""

    outcomes: list[Outcome]
    is_end_unexplained: bool = False
    """It crashed or hung at exit, and any of its tests may be the cause."""


class PytestProcess(Child):
    """It starts at once to `list` files or `collect` tests. To `run` them, it awaits `select`."""

    def __init__(self, runner: "Runner", mode: str, files: Sequence[str] = ()) -> None:
        context = runner.context
        super().__init__(context, runner.stop)
        self._selection = self.scratch / "selection"
        # With tee-sys, what a driver prints before a crash still reaches the log.
        own = ["--capture=tee-sys", "-o", f"cache_dir={self.scratch / 'cache'}"]
        task = {
            "mode": mode,
            "base": str(context.base),
            "files": [context.path_of(f) + "".join(f.partition("::")[1:]) for f in files],
            "journal": str(self.journal),
            "selection": str(self._selection),
            "arguments": [*context.pytest_arguments, *own],
            "own_arguments": len(own),
            "kept_options": context.kept_options,
            "fatal_errors": context.fatal_errors,
            "machine": context.machine,
        }
        path = self.scratch / "task"  # a file, since command lines are short on Windows
        path.write_text(json.dumps(task))
        self.start(python_command("journal", str(path)))

    def select(self, tests: Sequence[str] | None = None, done: Sequence[str] = ()) -> None:
        """Let it run these tests in this order, or else all that are not `done`."""
        staged = self._selection.with_suffix(".new")
        staged.write_text(json.dumps({"tests": tests, "done": done}))
        staged.replace(self._selection)


@dataclass(frozen=True)
class Runner:
    context: RunContext
    stop: StopSignal

    def command(self, arguments: Sequence[str]) -> ProcessResult:
        with Child(self.context, self.stop) as child:
            child.start(arguments)
            return child.wait(self.context.timeout)

    def pytest(self, mode: str, files: Sequence[str] = ()) -> ProcessResult:
        with PytestProcess(self, mode, files) as child:
            return child.wait()

    def run_once(self, tests: Sequence[str]) -> Batch:
        """Run tests in one fresh process. Those that it did not reach are left out."""
        files = list(dict.fromkeys(test.partition("::")[0] for test in tests))
        with PytestProcess(self, "run", files) as child:
            child.select(tests)
            process = child.wait()
        outcomes: dict[str, Outcome] = {}
        for outcome in process.outcomes:
            # A test can fail twice, and two items can have one id. Then the worse counts.
            earlier = outcomes.get(outcome.id)
            if earlier is None or earlier.passed:
                outcomes[outcome.id] = outcome
            elif earlier.is_failure and outcome.is_failure:
                earlier.error = join_errors([earlier.error, outcome.error])
        if process.running:
            outcomes[process.running] = process.as_failure(process.running)
        elif not outcomes:
            reason = f"not collected this time. {_why_nothing_ran(process)}".strip()
            return Batch([Outcome(test, Status.SKIPPED, reason) for test in tests])
        elif len(outcomes) == len(tests) and (failure := process.failure_at_exit("")):
            for test in [outcome.id for outcome in outcomes.values() if outcome.passed]:
                outcomes[test] = replace(failure, id=test)
            return Batch(list(outcomes.values()), is_end_unexplained=len(outcomes) > 1)
        return Batch(list(outcomes.values()))

    def run(self, tests: Sequence[str]) -> Iterator[Batch]:
        """Run each test once, going on in a new process after a crash, a hang or a fatal error."""
        while tests:
            batch = self.run_once(tests)
            yield batch
            reached = {outcome.id for outcome in batch.outcomes}
            tests = [test for test in tests if test not in reached]


def _why_nothing_ran(process: ProcessResult) -> str:
    for failure in process.import_failures.values():
        return failure.error
    return "" if process.is_clean else process.as_failure("").error
