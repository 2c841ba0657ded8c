"""From result files and evidence to the runs that they hold."""

import contextlib
import datetime
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO, cast

from skipctl.database.choice import MachineChoice
from skipctl.database.compiled import Catalog
from skipctl.history import blocks
from skipctl.history.runs import NewRun, Run
from skipctl.model.outcome import Outcome, Problem, Status
from skipctl.model.run_record import Redactor, RunRecord
from skipctl.results.evidence import Evidence, now, read_evidence
from skipctl.results.locating import Locator
from skipctl.results.run_machines import RunMachines
from skipctl.results.runs import read_run
from skipctl.results.sources import Source, open_source, result_files
from skipctl.support.errors import SkipctlError, display_path

_ERROR_CHARACTERS_KEPT = 2000
_TIMESTAMP = re.compile(r'<testsuites?\s[^>]*\btimestamp="([^"]+)"')


@dataclass(frozen=True)
class Given:
    """What the flags say about results that have no record of their own."""

    choice: MachineChoice
    time: datetime.datetime | None = None
    commit: str | None = None
    root: Path | None = None


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def parse_time(text: str) -> datetime.datetime:
    """A time with no zone is this machine's. Raise ValueError for any other spelling."""
    text = re.sub(r"\s*(?:Z|UTC)$", "+00:00", text.strip().upper().replace("/", "-"))
    return datetime.datetime.fromisoformat(text).astimezone(datetime.timezone.utc)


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
        self._machines = RunMachines(catalog, given.choice)
        self._own_machines = RunMachines(catalog, MachineChoice())
        self._plain = {status: Outcome("", status) for status in Status}
        self.runs: dict[str, NewRun] = {}
        self.warnings: list[str] = []

    def read(self, paths: Sequence[Path]) -> None:
        evidence = [p for p in paths if p.name.lower().removesuffix(".gz").endswith(".json")]
        results = [path for path in paths if path not in evidence]
        for folder in [path for path in results if path.is_dir()]:
            if found := [file for file in sorted(folder.rglob("*.json")) if _is_evidence(file)]:
                evidence += found
                if all(file.suffix == ".json" for file in folder.rglob("*") if file.is_file()):
                    results.remove(folder)
        for path in evidence:
            self._add_evidence(read_evidence(path))
        files = list(result_files(results))
        with_xml = {path.parent for path, _ in files if ".xml" in path.suffixes}
        for path, is_found in files:
            with open_source(path) as source:
                # The log beside a run's XML would count each of its passes again.
                if is_found and source.kind == "text" and path.parent in with_xml:
                    continue
                if is_found and source.kind == "junit" and "<testsuite" not in source.head:
                    continue
                if not self._add_results(source) and not is_found:
                    raise SkipctlError("it holds no tests; give JUnit XML, a log or evidence", path)
        if not self.runs:
            raise SkipctlError("the results hold no tests, so there is nothing to record")

    def _add_results(self, source: Source) -> bool:
        hashing, record = _Hashing(source), None
        # One file can hold several runs, and one run several machines.
        parts: dict[tuple[str | None, str | None], dict[str, Outcome]] = {}
        records: dict[str | None, RunRecord] = {}
        events = read_run(source._replace(rest=cast(TextIO, hashing)), self._catalog.fatal_errors)
        for event in events:
            if isinstance(event, Outcome):
                machine = event.origin.machine
                run = record.id if record and machine else None
                self._add_outcome(parts.setdefault((run, machine), {}), event)
            elif isinstance(event, RunRecord):
                records[event.id] = record = event
            elif isinstance(event, Problem):
                self.warnings.append(f"{display_path(source.path)}: {event.text}")
            else:
                self.warnings.append(
                    f"{display_path(source.path)} does not name the tests that passed, so they are "
                    "not recorded; run pytest with -v or --junitxml"
                )
        for (run_id, machine), outcomes in parts.items():
            try:
                described = self._describe(records.get(run_id), machine, source, hashing)
            except ValueError:
                problem = "the record of its run is damaged; run the tests again"
                raise SkipctlError(problem, source.path) from None
            if any(option.startswith("--rs=") for option in described.options):
                for test in [test for test, outcome in outcomes.items() if outcome.passed]:
                    outcomes[test] = self._plain[Status.RERUN]  # PyTorch's retry of a failure
            new = self.runs.setdefault(described.key, NewRun(described, outcomes))
            if new.outcomes is not outcomes:
                for test, outcome in outcomes.items():
                    new.outcomes[test] = _worse(new.outcomes.get(test, outcome), outcome)
        return bool(parts)

    def _add_outcome(self, outcomes: dict[str, Outcome], outcome: Outcome) -> None:
        located = self._locator.locate(outcome)
        test = located.test.text(self._catalog.base) if located.place.is_certain else located.id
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
        given, choice = self._given, self._given.choice
        machine = self._machines.matcher(recorded).machine
        if recorded and choice == MachineChoice(target=choice.target):
            own = self._own_machines.matcher(recorded).machine
            if own.satisfies(machine):  # it has the driver and packages that the target leaves open
                machine = own
        facts = Redactor().machine(machine.to_json())
        if record and recorded:
            key = _hash(record.id, json.loads(recorded))
            run = Run(key, parse_time(record.time), facts, record.target, record.commit)
            run.options, run.commit = record.options, record.commit or given.commit
        else:
            flags = (choice.target, vars(choice.overrides), given.time, given.commit)
            key = _hash(hashing.digest.hexdigest(), _name_of_table(source), *flags)
            run = Run(key, given.time or _time_of(source), facts, commit=given.commit)
        return replace(run, target=choice.target or run.target, is_stated=choice.is_given)

    def _add_evidence(self, evidence: Evidence) -> None:
        data: dict[str, Any] = evidence.to_json()
        machine = evidence.machine.as_machine(self._catalog.table).to_json()
        run = Run(_hash(data), evidence.time, machine, evidence.target, evidence.commit)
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


def _is_evidence(file: Path) -> bool:
    """A folder of results holds other JSON too."""
    with open_source(file) as source:
        return all(f'"{key}"' in source.head for key in ("skipctl", "machine", "time"))


def _name_of_table(source: Source) -> str:
    """Two accuracy tables may differ only by the suite or dtype in their names."""
    return source.path.name if source.kind == "accuracy" else ""


def _time_of(source: Source) -> datetime.datetime:
    if found := _TIMESTAMP.search(source.head):
        with contextlib.suppress(ValueError):
            return parse_time(found[1])
    if source.path.is_file():
        return datetime.datetime.fromtimestamp(source.path.stat().st_mtime, datetime.timezone.utc)
    return now()
