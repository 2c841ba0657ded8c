"""One run of the verifier: plan, share out the work, and keep the evidence up to date."""

from __future__ import annotations

import contextlib
import math
import queue
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from skipctl.database.loading import Database
from skipctl.features.verify import identity
from skipctl.features.verify.batches import FileRunner
from skipctl.features.verify.health import Health
from skipctl.features.verify.planning import Plan, Planner
from skipctl.features.verify.verdicts import TestToVerify
from skipctl.machine.facts import Machine
from skipctl.machine.platforms import CPU
from skipctl.machine.resolve import detect_device
from skipctl.machine.visibility import pin_device
from skipctl.model.nodeid import NodeId
from skipctl.results.evidence import Evidence, MachineFacts, Result, now
from skipctl.rules.rules import Rule
from skipctl.runners.suite import suite_launcher
from skipctl.runners.supervisor import Launcher, StoppedError, StopSignal
from skipctl.support.errors import SkipctlError

_UNFINISHED = "the run did not finish"
_TICK_SECONDS = 0.1
_CHECKPOINT_COST_RATIO = 20


class Progress(Protocol):
    def say(self, message: str) -> None: ...
    def begin(self, total: int) -> None: ...
    def advance(self, results: list[Result]) -> None: ...


@dataclass(frozen=True)
class Options:
    pytest_arguments: Sequence[str] = ()
    output: Path | None = None
    jobs: int = 1
    device: str | None = None
    devices: Sequence[int] = ()
    shard: tuple[int, int] | None = None
    budget: float | None = None
    isolate: bool = False
    machine_name: str | None = None
    other_work: Sequence[NodeId] = ()


class Verification:
    def __init__(
        self,
        database: Database,
        machine: Machine,
        rules: Sequence[Rule],
        options: Options,
        *,
        has_gpu: bool,
    ) -> None:
        self._database = database
        self._machine = machine
        self._has_gpu = has_gpu
        self._matcher = database.catalog.matcher(machine)
        self._rules = [rule for rule in rules if self._matcher.covers(rule)]
        self._options = options
        self._plan = Plan()
        self._kept: dict[tuple[str, str, str], Result] = {}
        self._finished: queue.SimpleQueue[TestToVerify] = queue.SimpleQueue()
        self.stop = StopSignal(options.budget)
        self.is_gpu_broken = False
        self.header = Evidence(
            time=now(),
            commit=identity.current_commit(database.folder),
            machine=MachineFacts(name=options.machine_name, **machine.to_json()),
            rules_hash=identity.rules_hash(self._rules),
            shard="{}/{}".format(*options.shard) if options.shard else None,
            results=[],
        )

    def differences(self, earlier: Evidence) -> list[str]:
        """Name what differs from an earlier run, rules and commit aside."""
        ours, theirs = self.header.machine.model_dump(), earlier.machine.model_dump()
        changed = [
            key for key in ours if key not in ("sources", "name") and ours[key] != theirs[key]
        ]
        return changed + ["shard"] * (earlier.shard != self.header.shard)

    def resume_from(self, earlier: Evidence) -> None:
        self.header.time = earlier.time  # evidence is as old as its oldest part
        self._kept = {
            (r.test, r.issue, r.rule_hash): r for r in earlier.results if r.finished and r.runs
        }

    def run(self, progress: Progress) -> Evidence:
        launchers = self._launchers()
        try:
            progress.say(f"Finding what the rules hide on {self._machine.describe()}")
            planner = Planner(self._database, self._matcher, self._rules, launchers[0])
            self._plan = self._own_share(planner.plan(self._options.other_work))
        except StoppedError:
            # Nothing was learned, so evidence that a later --resume needs stays as it is.
            if not (self._options.output and self._options.output.exists()):
                return self._save(self.stop.reason)
            return self.header.model_copy(update={"stopped": self.stop.reason})
        self._take_over_kept_results()
        progress.begin(len(self._plan.trials))
        self._run_trials(launchers, progress)
        is_cut_short = not all(trial.is_finished for trial in self._plan.trials)
        return self._save(self.stop.reason if is_cut_short or self.is_gpu_broken else None)

    def _launchers(self) -> list[Launcher]:
        base = suite_launcher(self._database, self._options.pytest_arguments, self.stop)
        environment = {**base.environment, **self._machine.env}
        for rule in self._rules:  # a workaround that CI exports for the whole job is off too
            for name, value in rule.env.items():
                if environment.get(name) == value and name not in self._machine.env:
                    del environment[name]
        pins = [pin_device(self._machine.backend, i, environment) for i in self._options.devices]
        launchers = [replace(base, environment={**environment, **pin}) for pin in pins or [{}]]
        for index, launcher in zip(self._options.devices, launchers, strict=False):
            if self._has_gpu and not self._sees_the_gpu(launcher):
                raise SkipctlError(
                    f"device {index} is missing, or not a {self._machine.platform}; one run is "
                    "evidence for one kind of GPU (see `skipctl detect`)"
                )
        return [launchers[slot % len(launchers)] for slot in range(self._options.jobs)]

    def _sees_the_gpu(self, launcher: Launcher) -> bool:
        choice = None if self._options.devices else self._options.device
        try:
            found = detect_device(
                self._machine.table, choice or self._machine.backend, launcher.environment
            )
        except SkipctlError:
            return False
        is_new_problem = found.gpu_problem not in (None, self._machine.gpu_problem)
        is_same = found.platform in (self._machine.platform, "unknown")
        return found.platform != CPU and is_same and not is_new_problem

    def _own_share(self, plan: Plan) -> Plan:
        """A shard is a slice of the sorted ids: even in size, and spread over few files."""
        if self._options.shard is None:
            return plan
        index, shards = self._options.shard
        ids = sorted(trial.id for trial in plan.trials)
        own = set(ids[len(ids) * (index - 1) // shards : len(ids) * index // shards])
        trials = [trial for trial in plan.trials if trial.id in own]
        return replace(plan, trials=trials, settled=plan.settled if index == 1 else [])

    def _take_over_kept_results(self) -> None:
        waiting = []
        for trial in self._plan.trials:
            kept = [
                self._kept.get((trial.id, rule.issue.id, rule.behaviour_hash))
                for rule in trial.rules
            ]
            if all(kept):
                self._plan.settled += [
                    result.model_copy(update={"rule": rule.index})
                    for result, rule in zip(filter(None, kept), trial.rules, strict=True)
                ]
            else:
                waiting.append(trial)
        self._plan.trials = waiting

    def _batches(self) -> queue.SimpleQueue[list[TestToVerify]]:
        by_file: dict[str, list[TestToVerify]] = defaultdict(list)
        for trial in self._plan.trials:
            by_file[trial.file or trial.id].append(trial)
        size = max(1, math.ceil(len(self._plan.trials) / self._options.jobs))
        batches: queue.SimpleQueue[list[TestToVerify]] = queue.SimpleQueue()
        for trials in by_file.values():
            for start in range(0, len(trials), size):
                batches.put(trials[start : start + size])
        return batches

    def _run_trials(self, launchers: list[Launcher], progress: Progress) -> None:
        batches = self._batches()
        reprobe = self._sees_the_gpu if self._has_gpu else None
        health = Health(self._database.config.verify.health_check, reprobe, self._plan.canaries)

        def work(launcher: Launcher) -> None:
            runner = FileRunner(
                launcher,
                isolate=self._options.isolate,
                observe=health.observe,
                on_finished=self._finished.put,
            )
            try:
                while True:
                    runner.run(batches.get_nowait())
            except (queue.Empty, StoppedError):
                return
            except BaseException:
                self.stop.set("an error in skipctl")
                raise

        with ThreadPoolExecutor(len(launchers)) as pool:
            workers = [pool.submit(work, launcher) for launcher in launchers]
            try:
                self._watch(workers, progress)
            except BaseException:
                self.stop.interrupt()
                raise
        for worker in workers:
            worker.result()
        with contextlib.suppress(StoppedError):
            health.conclude(launchers[0])
        if health.broken_by:
            self.is_gpu_broken = True
            for trial in self._plan.trials:
                if trial.has_failed and trial.last_failure_at >= health.broken_since:
                    trial.runs.clear()
            health.broken_by.trial.runs.append(health.broken_by.run)

    def _watch(self, workers: list[Future[None]], progress: Progress) -> None:
        output = self._options.output
        takes_checkpoints = output and (output.is_file() or not output.exists())  # not a pipe
        next_checkpoint, is_stale, is_running = 0.0, True, True
        while is_running:
            is_running = bool(wait(workers, _TICK_SECONDS).not_done)
            while not self._finished.empty():
                progress.advance(self._finished.get().results())
                is_stale = True
            if (
                takes_checkpoints
                and is_running
                and is_stale
                and time.monotonic() >= next_checkpoint
            ):
                started = time.monotonic()
                self._save(_UNFINISHED)
                next_checkpoint = started + (time.monotonic() - started) * _CHECKPOINT_COST_RATIO
                is_stale = False

    def _save(self, stopped: str | None) -> Evidence:
        plan = self._plan
        results = [*plan.settled, *(result for trial in plan.trials for result in trial.results())]
        results.sort(key=lambda result: (result.issue, result.rule, result.test))
        evidence = self.header.model_copy(
            update={
                "stopped": stopped,
                "results": results,
                "coverage": plan.coverage,
                "arguments": plan.arguments,
            }
        )
        if self._options.output:
            evidence.write(self._options.output)
        return evidence
