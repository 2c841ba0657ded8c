"""One run of the verifier: plan, share out the work, and keep the evidence up to date."""

import contextlib
import math
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from skipctl.database.choice import MachineChoice
from skipctl.database.inventory import read_inventory
from skipctl.database.loading import Database
from skipctl.features.verify import identity
from skipctl.features.verify.batches import FileVerifier
from skipctl.features.verify.health import Health
from skipctl.features.verify.planning import Plan, Planner
from skipctl.features.verify.selection import choose_rules
from skipctl.features.verify.verdicts import TestToVerify
from skipctl.results.evidence import Evidence, MachineFacts, Result, now, read_evidence
from skipctl.runners.context import suite_context
from skipctl.runners.machine import verifying_machine
from skipctl.runners.pool import Devices, run_in_parallel, take
from skipctl.runners.runner import Runner
from skipctl.runners.supervisor import StoppedError, StopSignal
from skipctl.support.commits import current_commit
from skipctl.support.errors import SkipctlError

_UNFINISHED = "the run did not finish"
_CHECKPOINT_COST_RATIO = 20


class Progress(Protocol):
    def say(self, message: str) -> None: ...
    def begin(self, total: int) -> None: ...
    def advance(self, results: list[Result]) -> None: ...


@dataclass(frozen=True)
class Request:
    choice: MachineChoice
    issues: Sequence[str] = ()
    kinds: Sequence[str] = ()
    closed: bool = False
    pytest_arguments: Sequence[str] = ()
    output: Path | None = None
    resume: bool = False
    repeat: int | None = None
    flaky_repeat: int | None = None
    timeout: float | None = None
    budget: float | None = None
    isolate: bool = False
    jobs: int | None = None
    devices: Sequence[Sequence[int]] | None = None
    shard: tuple[int, int] | None = None
    machine_name: str | None = None
    inventory: Path | None = None


class Verification:
    def __init__(self, database: Database, request: Request) -> None:
        self._database = database
        self._request = request
        catalog = database.catalog
        self._settings = settings = database.config.verify_settings()
        settings.repeat = request.repeat or settings.repeat
        settings.flaky_repeat = request.flaky_repeat or settings.flaky_repeat
        settings.timeout = request.timeout or settings.timeout
        rules = choose_rules(database, request.issues, request.kinds, closed=request.closed)
        groups = request.devices or ()
        first = groups[0] if groups else ()
        machine, has_gpu = verifying_machine(catalog, request.choice, settings.env, first)
        self._devices = Devices(machine, has_gpu, groups, request.choice.device)
        self.matcher = catalog.matcher(machine)
        self._rules = [rule for rule in rules if self.matcher.covers(rule)]
        self._listed = read_inventory(request.inventory, catalog.base) if request.inventory else {}
        self._plan = Plan()
        self._next_checkpoint = 0.0
        self.stop = StopSignal(request.budget)
        self.is_gpu_broken = False
        self.header = Evidence(
            time=now(),
            commit=current_commit(database.folder),
            machine=MachineFacts(name=request.machine_name, **machine.to_json()),
            rules_hash=identity.rules_hash(self._rules),
            shard="{}/{}".format(*request.shard) if request.shard else None,
            results=[],
        )

    def _differences(self, earlier: Evidence, *keys: str) -> list[str]:
        ours = self.header.machine.model_dump(exclude={"sources", "name"})
        theirs = earlier.machine.model_dump()
        changed = [key for key in ours if ours[key] != theirs[key]]
        changed += [key for key in keys if getattr(earlier, key) != getattr(self.header, key)]
        return changed

    def changes_since(self, path: Path) -> list[str]:
        """Name what makes this run worth making after an earlier one."""
        if not path.exists():
            return ["that file does not exist"]
        earlier = read_evidence(path)
        changes = self._differences(earlier, "shard")
        if earlier.rules_hash != self.header.rules_hash:
            changes.append("rules")
        if earlier.stopped:
            changes.append("that run did not finish")
        return changes

    def _results_to_resume(self) -> list[Result]:
        path = self._request.output
        if not (self._request.resume and path and path.exists()):
            return []
        earlier = read_evidence(path)
        if changes := self._differences(earlier, "shard", "commit"):
            problem = f"cannot resume, as that run differs in: {', '.join(changes)}"
            raise SkipctlError(f"{problem}; start anew without --resume", path)
        self.header.time = earlier.time  # evidence is as old as its oldest part
        return [result for result in earlier.results if result.finished and result.runs]

    def run(self, progress: Progress) -> Evidence:
        kept = self._results_to_resume()
        runners = self._devices.runners(self._runner(), self._request.jobs)
        with self.stop.on_signals():
            try:
                progress.say(f"Finding what the rules hide on {self.matcher.machine.describe()}")
                planner = Planner(
                    self._database, self._settings, self.matcher, self._rules, runners[0]
                )
                self._plan = planner.plan(list(self._listed.values()))
            except StoppedError:
                # Nothing was learned, so evidence that a later --resume needs stays as it is.
                if not (self._request.output and self._request.output.exists()):
                    return self._save(self.stop.reason)
                return self.header.model_copy(update={"stopped": self.stop.reason})
            if self._request.shard:
                self._plan.keep_shard(*self._request.shard)
            self._plan.take_over(kept)
            progress.begin(len(self._plan.tests))
            self._run_tests(runners, progress)
            is_cut_short = not all(test.is_finished for test in self._plan.tests)
            return self._save(self.stop.reason if is_cut_short or self.is_gpu_broken else None)

    def _runner(self) -> Runner:
        context = suite_context(
            self._database.folder.parent, self._settings, self._request.pytest_arguments
        )
        modes = self.matcher.machine.env
        environment = {**context.environment, **modes}
        for rule in self._rules:  # a workaround that CI exports for the whole job is off too
            for name, value in rule.env.items():
                if environment.get(name) == value and name not in modes:
                    del environment[name]
        return Runner(replace(context, environment=environment), self.stop)

    def _batches(self, jobs: int) -> deque[list[TestToVerify]]:
        groups: dict[str, list[TestToVerify]] = defaultdict(list)
        for test in self._plan.tests:
            groups[test.group].append(test)
        size = max(1, math.ceil(len(self._plan.tests) / jobs))
        return deque(
            tests[start : start + size]
            for tests in groups.values()
            for start in range(0, len(tests), size)
        )

    def _run_tests(self, runners: list[Runner], progress: Progress) -> None:
        batches = self._batches(len(runners))
        finished: deque[TestToVerify] = deque()
        health = Health(self._settings.health_check, self._devices, self._plan.canaries)
        is_saved = False

        def work(runner: Runner) -> None:
            verifier = FileVerifier(
                runner, health.observe, finished.append, isolate=self._request.isolate
            )
            while batch := take(batches):
                verifier.run(batch)

        def tick() -> None:
            nonlocal is_saved
            while finished:
                progress.advance(finished.popleft().results())
                is_saved = False
            is_saved = is_saved or self._checkpoint()

        run_in_parallel(runners, work, tick)
        with contextlib.suppress(StoppedError):
            health.check_after_failures(runners[0])
        if health.broken_by:
            # Failures on a broken GPU say nothing about their tests.
            self.is_gpu_broken = True
            for test in self._plan.tests:
                if test.has_failed and test.last_failure_at >= health.broken_since:
                    test.runs.clear()
            health.broken_by.test.runs.append(health.broken_by.outcome)

    def _checkpoint(self) -> bool:
        """Save what is finished, unless saving would take too much of the run's time."""
        output, started = self._request.output, time.monotonic()
        is_pipe = output is not None and output.exists() and not output.is_file()
        if output is None or is_pipe or started < self._next_checkpoint:
            return False
        self._save(_UNFINISHED)
        self._next_checkpoint = started + (time.monotonic() - started) * _CHECKPOINT_COST_RATIO
        return True

    def _save(self, stopped: str | None) -> Evidence:
        plan = self._plan
        results = [*plan.settled, *(result for test in plan.tests for result in test.results())]
        results.sort(key=lambda result: (result.issue, result.rule, result.test))
        evidence = self.header.model_copy(update={"stopped": stopped, "results": results})
        evidence.coverage, evidence.arguments = plan.coverage, plan.arguments
        if self._request.output:
            evidence.write(self._request.output)
        return evidence
