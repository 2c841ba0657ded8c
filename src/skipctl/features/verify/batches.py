"""Run the trials of one file in as few processes as gives each a sound verdict.

Importing a test file can take far longer than its tests, so tests share a process. The price is
that one can spoil the process for the next: a failure counts only once it is confirmed.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from skipctl.features.verify.commands import run_command
from skipctl.features.verify.verdicts import TestToVerify
from skipctl.model.outcome import Outcome, Status
from skipctl.rules.signatures import cause_of
from skipctl.runners.supervisor import Launcher

_CONFIRMED_ONE_BY_ONE = 8
_REPLAYS = 2


class Attempt(NamedTuple):
    trial: TestToVerify
    run: Outcome
    process: tuple[TestToVerify, ...]
    """The tests that its process ran, in order."""
    is_first: bool


def run_process(launcher: Launcher, trials: Sequence[TestToVerify]) -> list[Attempt]:
    """Run trials in one fresh process. Those that it did not reach are left out."""
    process = tuple(trials)
    if command := trials[0].command:
        return [
            Attempt(trials[0], run_command(launcher, command, trials[0].pass_output), process, True)
        ]
    by_name = {trial.test.qualified_name: trial for trial in trials}
    ending = launcher.pytest("run", [trials[0].file], list(by_name))
    runs: dict[str, Outcome] = {}
    running = None
    for event in ending.events:
        if event["event"] == "start":
            running = event["test"]
        elif event["event"] == "finish":
            running = None
            outcome = Status(event["outcome"])
            if outcome is Status.FAILED:
                outcome = Status.of_error(event["error"])
            earlier = runs.get(event["test"])  # two items can have one id; the worse counts
            if earlier is None or earlier.passed:
                runs[event["test"]] = Outcome(
                    "", outcome, error=event["error"], seconds=event["seconds"]
                )
    if runs or running:
        process = tuple(by_name[name] for name in dict.fromkeys([*runs, running]) if name)
    if running is not None:
        outcome, error = ending.as_failure()
        runs[running] = Outcome("", outcome, error=error, seconds=ending.silent_seconds)
    elif not runs:
        causes = [event["error"] for event in ending.events if event["event"] == "unimportable"]
        cause = causes[0] if causes else "" if ending.is_clean else ending.as_failure()[1]
        missing = Outcome("", Status.SKIPPED, error=f"not collected this time. {cause}".strip())
        return [Attempt(trial, missing, process, True) for trial in trials]
    elif not ending.is_clean and len(runs) == len(by_name):
        outcome, error = ending.as_failure(" at exit")
        passed = [name for name, run in runs.items() if run.passed]
        runs.update(dict.fromkeys(passed, Outcome("", outcome, error=error)))
        return [Attempt(by_name[name], run, process, len(runs) == 1) for name, run in runs.items()]
    return [
        Attempt(by_name[name], run, process, position == 0)
        for position, (name, run) in enumerate(runs.items())
    ]


class FileRunner:
    def __init__(
        self,
        launcher: Launcher,
        *,
        isolate: bool,
        observe: Callable[[Launcher, list[Attempt]], None],
        on_finished: Callable[[TestToVerify], None],
    ) -> None:
        self._launcher = launcher
        self._isolate = isolate
        self._observe = observe
        self._on_finished = on_finished

    def run(self, trials: Sequence[TestToVerify]) -> None:
        while waiting := [trial for trial in trials if not trial.is_finished]:
            groups: dict[object, list[TestToVerify]] = defaultdict(list)
            for trial in waiting:
                is_apart = self._isolate or trial.command or trial.times_poisoned > 1
                groups[trial if is_apart else trial.has_failed].append(trial)
            for group in groups.values():
                self._round(group)

    def _attempts(self, trials: Sequence[TestToVerify]) -> Iterator[Attempt]:
        """Run each trial once, going on in a new process after a crash or a hang."""
        waiting = list(trials)
        while waiting:
            attempts = run_process(self._launcher, waiting)
            self._observe(self._launcher, attempts)
            yield from attempts
            reached = {attempt.trial for attempt in attempts}
            waiting = [trial for trial in waiting if trial not in reached]

    def _record(self, trial: TestToVerify, *runs: Outcome) -> None:
        trial.runs += runs
        if any(run.is_failure for run in runs):
            trial.last_failure_at = time.monotonic()
        if trial.is_finished:
            self._on_finished(trial)

    def _round(self, trials: Sequence[TestToVerify]) -> None:
        suspects = []
        for attempt in self._attempts(trials):
            if attempt.run.is_failure and not attempt.is_first and not attempt.trial.has_failed:
                suspects.append(attempt)
            else:
                self._record(attempt.trial, attempt.run)
        second_runs = self._confirm([suspect.trial for suspect in suspects])
        victims: dict[tuple[TestToVerify, ...], list[Attempt]] = defaultdict(list)
        for suspect in suspects:
            if second_runs[suspect.trial].passed:
                victims[suspect.process].append(suspect)
            else:
                self._record(suspect.trial, second_runs[suspect.trial])
        for process, attempts in victims.items():
            poisoned = self._replay(process, [attempt.trial for attempt in attempts])
            for trial, failure, _, _ in attempts:
                if trial in poisoned:
                    trial.times_poisoned += 1
                    trial.note = "passes alone, but fails after other tests of its file"
                self._record(trial, *([] if trial in poisoned else [failure]), second_runs[trial])

    def _alone(self, trial: TestToVerify) -> Outcome:
        return next(self._attempts([trial])).run

    def _confirm(self, suspects: list[TestToVerify]) -> dict[TestToVerify, Outcome]:
        """Run suspects again, away from what ran before them."""
        if len(suspects) <= _CONFIRMED_ONE_BY_ONE:
            return {trial: self._alone(trial) for trial in suspects}
        # Too many for a process each. In reverse, no test follows one that it followed before.
        runs = {}
        by_cause: dict[str, list[TestToVerify]] = defaultdict(list)
        for trial, run, _, is_first in self._attempts(suspects[::-1]):
            runs[trial] = run
            if run.is_failure and not is_first:
                by_cause[cause_of(run.error)].append(trial)
        for group in by_cause.values():
            samples = {group[0], group[len(group) // 2], group[-1]}
            runs.update({trial: self._alone(trial) for trial in group if trial in samples})
            if not all(runs[trial].is_failure for trial in samples):
                runs.update({trial: self._alone(trial) for trial in group if trial not in samples})
        return runs

    def _replay(
        self, process: tuple[TestToVerify, ...], victims: list[TestToVerify]
    ) -> set[TestToVerify]:
        """Tell poison from a flake: a poisoned test fails whenever the same tests precede it."""
        poisoned = set(victims)
        for _ in range(_REPLAYS):
            if all(trial.times_poisoned for trial in poisoned):
                break
            attempts = run_process(self._launcher, process)
            self._observe(self._launcher, attempts)
            poisoned &= {attempt.trial for attempt in attempts if attempt.run.is_failure}
        return poisoned
