"""Stands in for pytest's processes: the world decides how each test ends."""

import signal
from collections import defaultdict
from dataclasses import dataclass

from skipctl.model.outcome import Outcome, Status
from skipctl.runners.process_result import ProcessResult
from skipctl.runners.selection import Task
from tests.simulator.ci import accepts
from tests.simulator.world import FILES, NAMES, TESTS


class Launcher:
    """The `launch` of one run of verify. It keeps its own record of what happened."""

    def __init__(self, code, hidden, random, interrupt_after=None):
        self.code, self.hidden, self._random = code, hidden, random
        self._left = interrupt_after
        self.runs = defaultdict(list)
        """For each test: the fault that failed it in each run, or None."""

    def __call__(self, context, stop, task):
        if self._left is not None:
            self._left -= 1
            if self._left < 0:
                stop.interrupt()
        stop.check()
        return _Process(self, task, self.hidden if context.machine else {})

    def strikes(self, fault):
        return self._random.random() < fault.rate


@dataclass
class _Process:
    launcher: Launcher
    task: Task
    hidden: dict

    def close(self):
        pass

    def finish(self, selection, watch=None):
        files = list(self.task.files or FILES)
        result = ProcessResult(imported=files, paths=["."], pytest_status=0, status=0)
        if self.task.mode == "collect":
            result.collected = {file: [([n], None, None, True) for n in NAMES] for file in files}
        elif self.task.mode == "run":
            found = [test for file in files for test in TESTS if test.startswith(file)]
            result.selected = [found[position] for position in selection.positions(found)]
            self._run(result, selection.freed)
        return result

    def _run(self, result, freed):
        launcher, earlier = self.launcher, set()
        order = result.order[""] = []
        for test in result.selected:
            order.append(test)
            decision = None if test in freed else self.hidden.get(test)
            if decision and decision.action == "skip":
                result.outcomes.append(Outcome(test, Status.SKIPPED, "a known issue"))
                continue
            fault = launcher.code.strike(test, earlier, launcher.strikes)
            launcher.runs[test].append(fault)
            earlier.add(test)
            if fault is None:
                result.outcomes.append(Outcome(test, Status.PASSED))
            elif fault.kind in ("crash", "hang"):
                result.running[""], result.pytest_status = test, None
                if fault.kind == "hang":
                    result.status, result.hung_after = None, 600
                else:
                    result.status = -signal.SIGSEGV
                return
            else:
                status = Status.XFAILED if accepts(decision, fault) else Status.FAILED
                result.outcomes.append(Outcome(test, status, fault.error))
        for fault in launcher.code.at_exit(earlier):
            launcher.runs[fault.test].append(fault)
            result.status = -signal.SIGSEGV
