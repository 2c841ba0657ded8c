"""From result files and evidence to the runs that they hold."""

import datetime
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO, cast

from pydantic import TypeAdapter

from skipctl.database.choice import MachineChoice
from skipctl.database.compiled import Catalog
from skipctl.features.recording.files import is_xml, sort_out
from skipctl.features.recording.machines import Machines
from skipctl.features.recording.times import parse_time, time_of
from skipctl.history import blocks
from skipctl.history.ids import stored_id
from skipctl.history.runs import NewRun, Run, run_key
from skipctl.model.junit import WHOLE_FILE
from skipctl.model.outcome import Outcome, Problem, Status
from skipctl.model.run_record import Redactor, RunRecord
from skipctl.results.evidence import Evidence, now, read_evidence
from skipctl.results.locating import Locator
from skipctl.results.runs import read_run
from skipctl.results.sources import Source, open_source
from skipctl.support.errors import SkipctlError, display_path

_ERROR_CHARACTERS_KEPT = 2000
_SOURCES = TypeAdapter(dict[str, str])


@dataclass(frozen=True)
class Given:
    """What the flags say about results that have no record of their own."""

    choice: MachineChoice
    time: datetime.datetime | None = None
    commit: str | None = None
    root: Path | None = None


class _Hashing:
    """Hashes a stream while it is read, since a pipe can be read only once."""

    def __init__(self, source: Source) -> None:
        self.digest = hashlib.sha256(source.head.encode())
        self._rest = source.rest

    def read(self, size: int) -> str:
        return self._seen(self._rest.read(size))

    def readline(self, size: int) -> str:
        return self._seen(self._rest.readline(size))

    def _seen(self, text: str) -> str:
        self.digest.update(text.encode())
        return text


class RunReader:
    def __init__(self, catalog: Catalog, given: Given) -> None:
        self._catalog = catalog
        self._given = given
        self._locator = Locator(catalog, given.root)
        self._machines = Machines(catalog, given.choice)
        self._base = catalog.base
        self._plain = {status: Outcome("", status) for status in Status}
        self._prefixes: dict[tuple[str, str | None], str] = {}
        self._warned: set[str] = set()
        self.runs: dict[str, NewRun] = {}
        self.warnings: list[str] = []

    def read(self, paths: Sequence[Path]) -> None:
        evidence, results = sort_out(paths)
        for path in evidence:
            self._add_evidence(read_evidence(path))
        with_xml = set()
        for path, is_found in results:
            with open_source(path) as source:
                # The log beside a run's XML would count each of its passes again.
                if is_found and source.kind == "text" and path.parent in with_xml:
                    continue
                if is_found and source.kind == "junit" and "<testsuite" not in source.head:
                    continue
                has_tests = self._add_results(source)
            if not has_tests and not is_found:
                raise SkipctlError("it holds no tests; give JUnit XML, a log or evidence", path)
            if has_tests and is_xml(path):
                with_xml.add(path.parent)
        if not self.runs:
            raise SkipctlError("the results hold no tests, so there is nothing to record")

    def _warn_once(self, source: Source, text: str) -> None:
        """A run may have thousands of files, and one stands for all."""
        if text not in self._warned:
            self._warned.add(text)
            self.warnings.append(f"{display_path(source.path)} {text}")

    def _add_results(self, source: Source) -> bool:
        hashing, record = _Hashing(source), None
        # One file can hold several runs, and one run several machines and pytest processes.
        parts: dict[tuple[str | None, str | None, int], dict[str, Outcome]] = {}
        records: dict[str | None, RunRecord] = {}
        events = read_run(source._replace(rest=cast(TextIO, hashing)), self._catalog.fatal_errors)
        for event in events:
            if isinstance(event, Outcome):
                session, _, machine = event.origin
                run = record.id if record and machine else None
                self._add_outcome(parts.setdefault((run, machine, session), {}), event)
            elif isinstance(event, RunRecord):
                records[event.id] = record = event
            elif isinstance(event, Problem):
                self.warnings.append(f"{display_path(source.path)}: {event.text}")
            else:
                self.warnings.append(
                    f"{display_path(source.path)} does not name the tests that passed, so they are "
                    "not recorded; run pytest with -v or --junitxml"
                )
        for (run_id, machine, _), outcomes in parts.items():
            try:
                described = self._describe(records.get(run_id), machine, source, hashing)
            except ValueError:
                problem = "the record of its run is damaged; run the tests again"
                raise SkipctlError(problem, source.path) from None
            if described.time > now() + datetime.timedelta(days=1):
                problem = f"is dated {described.time:%Y-%m-%d}, and will count as the latest run"
                self._warn_once(source, f"{problem} until then; check --time and the clock")
            if any(option.startswith("--rs=") for option in described.options):
                for test in [test for test, outcome in outcomes.items() if outcome.passed]:
                    outcomes[test] = self._plain[Status.RERUN]  # PyTorch's retry of a failure
            new = self.runs.setdefault(described.key, NewRun(described, outcomes))
            if new.outcomes is not outcomes:
                for test, outcome in outcomes.items():
                    new.outcomes[test] = _worse(new.outcomes.get(test, outcome), outcome)
        return bool(parts)

    def _located_id(self, outcome: Outcome) -> str:
        return stored_id(self._locator.locate(outcome), self._base)

    def _id_of(self, outcome: Outcome) -> str:
        """The tests of one JUnit class share their place, so it is found once."""
        if not outcome.classname or outcome.id == WHOLE_FILE:
            return self._located_id(outcome)
        scope = outcome.classname, outcome.file
        if scope not in self._prefixes:
            self._prefixes[scope] = self._located_id(outcome).removesuffix(outcome.id)
        return self._prefixes[scope] + outcome.id

    def _add_outcome(self, outcomes: dict[str, Outcome], outcome: Outcome) -> None:
        test = self._id_of(outcome)
        kept = self._plain[outcome.status]
        if outcome.victim_of:
            kept = self._plain[Status.SKIPPED]  # untested: neither a pass nor a failure
        elif outcome.is_failure:
            kept = Outcome("", outcome.status, outcome.error[:_ERROR_CHARACTERS_KEPT])
        if earlier := outcomes.get(test):
            # In JUnit XML, a failed attempt before a rerun looks like a pass.
            is_rerun = earlier.passed and kept.passed
            kept = self._plain[Status.RERUN] if is_rerun else _worse(earlier, kept)
        outcomes[test] = kept

    def _describe(
        self, record: RunRecord | None, recorded: str | None, source: Source, hashing: _Hashing
    ) -> Run:
        if recorded:
            return self._describe_recorded(record, recorded, source, hashing)
        given, machine = self._given, self._machines.unrecorded
        if self._machines.is_only_detected:
            self._warn_once(
                source,
                f"does not say where it ran, so it counts for this machine ({machine.describe()}); "
                "for results from another, give --target or --platform",
            )
        key = self._key_by_content(source, hashing, self._machines.flags)
        facts = Redactor().machine(machine.to_json())
        run = Run(key, given.time or time_of(source), facts, given.choice.target, given.commit)
        return replace(run, is_stated=given.choice.is_given)

    def _key_by_content(self, source: Source, hashing: _Hashing, machine: object) -> str:
        flags = self._given.choice.target, self._given.time, self._given.commit
        return run_key(hashing.digest.hexdigest(), _name_of_table(source), machine, *flags)

    def _describe_recorded(
        self, record: RunRecord | None, recorded: str, source: Source, hashing: _Hashing
    ) -> Run:
        given, machine = self._given, self._machines.recorded(recorded)
        if record:
            key = run_key(record.id, json.loads(recorded))
            run = Run(key, parse_time(record.time), {}, record.target)
            run.options, run.commit = record.options, record.commit or given.commit
            # A test's machine leaves out where its facts came from, which shows a real GPU.
            if {**json.loads(recorded), "sources": record.machine.get("sources")} == record.machine:
                machine = replace(
                    machine, sources=_SOURCES.validate_python(record.machine["sources"])
                )
            if given.time or run.commit != (given.commit or run.commit):
                self._warn_once(source, "has its own time and commit, which are kept")
        else:  # only its tests name their machines
            key = self._key_by_content(source, hashing, recorded)
            run = Run(key, given.time or time_of(source), {}, commit=given.commit)
        if given.choice.is_given:
            if completed := self._machines.completed(machine):
                machine, run.is_stated = completed, True
                run.target = given.choice.target or run.target
            else:
                problem = f"says that it ran on {machine.describe()}"
                self._warn_once(source, f"{problem}, so the machine flags do not apply to it")
        return replace(run, machine=Redactor().machine(machine.to_json()))

    def _add_evidence(self, evidence: Evidence) -> None:
        data: dict[str, Any] = evidence.to_json()
        machine = evidence.machine.as_machine(self._catalog.table).to_json()
        run = Run(run_key(data), evidence.time, machine, evidence.target, evidence.commit)
        run.is_evidence = True
        new = self.runs[run.key] = NewRun(run, evidence=json.dumps(data))
        for result in evidence.results:
            if failure := next((run for run in result.runs if run.is_failure), None):
                new.outcomes[result.test] = failure
            elif result.verdict == "fixed":
                new.outcomes.setdefault(result.test, self._plain[Status.PASSED])
            elif result.verdict == "still-failing":  # in the rehearsal
                new.outcomes[result.test] = Outcome("", Status.FAILED, result.note)


def _worse(first: Outcome, second: Outcome) -> Outcome:
    return max(first, second, key=lambda outcome: blocks.CODES[outcome.status])


def _name_of_table(source: Source) -> str:
    """Two accuracy tables may differ only by the suite or dtype in their names."""
    return source.path.name if source.kind == "accuracy" else ""
