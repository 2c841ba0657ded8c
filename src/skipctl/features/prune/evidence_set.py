"""Merge evidence files: what is usable, and what each says about each rule."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skipctl.database.loading import Database
from skipctl.machine.facts import Machine
from skipctl.model.nodeid import Arguments, NodeId
from skipctl.results.evidence import Coverage, Evidence, Result, now, read_evidence
from skipctl.rules.rules import Rule
from skipctl.support.errors import SkipctlError
from skipctl.support.text import count

_CLOCK_SKEW = datetime.timedelta(days=1)

# Evidence follows a rule by its issue and behaviour hash, so rules can be reordered.
RuleKey = tuple[str, str]


def key_of(rule: Rule) -> RuleKey:
    return rule.issue.id, rule.behaviour_hash


@dataclass(eq=False)
class EvidenceFile:
    """One usable evidence file."""

    name: str
    evidence: Evidence
    machine: Machine
    results: dict[RuleKey, list[Result]] = field(default_factory=lambda: defaultdict(list))
    coverage: dict[RuleKey, list[Coverage]] = field(default_factory=lambda: defaultdict(list))

    @property
    def identity(self) -> object:
        """Files from before and after a driver update count as coming from the same machine."""
        machine, name = self.machine, self.evidence.machine.name
        return name, machine.lineage, machine.os, machine.tags, frozenset(machine.env.items())


def read_all(paths: Iterable[Path]) -> dict[str, Evidence]:
    """Read files, and the JSON files below folders."""
    files = []
    for path in paths:
        files += sorted(path.rglob("*.json")) if path.is_dir() else [path]
    if not files:
        raise SkipctlError("no evidence files found; write one with `skipctl verify -o FILE.json`")
    return {str(file): read_evidence(file) for file in files}


class EvidenceSet:
    def __init__(
        self, database: Database, evidence: dict[str, Evidence], max_age_days: float
    ) -> None:
        self.sources: list[EvidenceFile] = []
        """The oldest first."""
        self.set_aside: list[str] = []
        self._base = database.catalog.base
        self._tests: dict[str, NodeId] = {}
        current = set(map(key_of, database.ruleset.rules))
        for name, entry in sorted(evidence.items(), key=lambda item: item[1].time):
            age = now() - entry.time
            if age > datetime.timedelta(days=max_age_days):
                self.set_aside.append(
                    f"{name} is {count(age.days, 'day')} old, and the limit is {max_age_days:g}"
                )
            elif age < -_CLOCK_SKEW:  # it would outrank every later failure, and never expire
                self.set_aside.append(f"{name} is dated in the future; check that machine's clock")
            else:
                machine = entry.machine.as_machine(database.vocabulary.table)
                self._add(EvidenceFile(name, entry, machine), current, set(database.documents))

    def _add(self, source: EvidenceFile, current: set[RuleKey], issues: set[str]) -> None:
        self.sources.append(source)
        outdated: Counter[str] = Counter()
        for result in source.evidence.results:
            key = result.issue, result.rule_hash
            if key in current:
                source.results[key].append(result)
            elif result.issue in issues:
                outdated[result.issue] += 1
        for coverage in source.evidence.coverage:
            source.coverage[coverage.issue, coverage.rule_hash].append(coverage)
        self.set_aside += [
            f"{count(number, 'result')} of {source.name}: a rule of {issue} has changed since"
            for issue, number in outdated.items()
        ]
        for name, data in source.evidence.arguments.items():
            arguments = Arguments.from_json(data.model_dump())
            self._tests[name] = NodeId.parse(name, self._base, arguments)

    def test(self, name: str) -> NodeId:
        if name not in self._tests:
            self._tests[name] = NodeId.parse(name, self._base)
        return self._tests[name]


@dataclass(frozen=True)
class MachineResult:
    source: EvidenceFile
    result: Result


def newest_results(sources: Sequence[EvidenceFile], key: RuleKey) -> dict[str, list[MachineResult]]:
    """Return, for each test, each machine's newest result that says anything."""
    newest: dict[str, dict[object, MachineResult]] = defaultdict(dict)
    for source in sources:
        identity = source.identity
        for result in source.results.get(key, ()):
            # An unfinished run says nothing, unless it failed: that cancels an older pass.
            has_failure = any(run.is_failure for run in result.runs)
            if result.verdict == "gone" or (result.verdict == "not-run" and not has_failure):
                continue
            earlier = newest[result.test].get(identity)
            is_tie = earlier is not None and earlier.source.evidence.time == source.evidence.time
            # In a tie the failure wins, whatever the order of the files.
            if not (is_tie and result.verdict == "fixed"):
                newest[result.test][identity] = MachineResult(source, result)
    return {test: list(by_machine.values()) for test, by_machine in newest.items()}
