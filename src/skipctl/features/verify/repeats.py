"""Many repeats of a test in one process, where a process for each would take too long."""

from collections import defaultdict
from collections.abc import Sequence

from skipctl.features.verify.verdicts import TestToVerify
from skipctl.model.outcome import Outcome
from skipctl.runners.runner import Runner, files_of
from skipctl.runners.selection import Selection, Task


def repeat_in_one_process(
    runner: Runner, tests: Sequence[TestToVerify]
) -> dict[TestToVerify, list[Outcome]]:
    """Return each test's runs up to its first change. A test that breaks its own later runs, or
    is broken by the others, gets none, and is marked to run in fresh processes instead."""
    rounds = range(max(test.repeat - len(test.runs) for test in tests))
    order = [test.id for turn in rounds for test in tests if len(test.runs) + turn < test.repeat]
    runs = _run(runner, order)
    changes = {test: _first_change(test, runs[test.id]) for test in tests}
    # Pollution comes at the same place each time, and a flake does not.
    replay = _run(runner, order) if any(c is not None for c in changes.values()) else {}
    kept = {}
    for test, change in changes.items():
        if change is None:
            kept[test] = runs[test.id]
        elif _first_change(test, replay[test.id]) != change:
            kept[test] = runs[test.id][: change + 1]
        test.pollutes_itself = not kept.get(test)
    return kept


def _run(runner: Runner, order: list[str]) -> dict[str, list[Outcome]]:
    process = runner.start(Task(files=files_of(order))).finish(Selection(order))
    runs = defaultdict(list)
    for outcome in process.all_outcomes():
        runs[outcome.id].append(outcome)
    return runs


def _first_change(test: TestToVerify, runs: list[Outcome]) -> int | None:
    earlier = test.runs[-1].status
    return next((index for index, run in enumerate(runs) if run.status is not earlier), None)
