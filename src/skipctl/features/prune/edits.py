"""The record of one edit, and of the runs that justify it. Its fields are prune's JSON."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from skipctl.features.prune.evidence_set import EvidenceFile
from skipctl.features.prune.rule_evidence import TargetEvidence
from skipctl.results.evidence import REACHES, Result


@dataclass
class Edit:
    issue: str
    kind: str
    description: str
    tests: list[str]
    targets: list[str]
    proofs: list[dict[str, Any]]
    """For each machine: its facts, and how many runs passed."""


@dataclass
class CodeEdit(Edit):
    """A skip that leaves the test code. Its `issue` is FILE:LINE."""

    file: str
    line: int
    reason: str
    links: list[str]


def record(
    kind: str, description: str, tests: Iterable[str], targets: Sequence[TargetEvidence]
) -> Edit:
    names = sorted(tests)
    # By test within each file: a file can count for several targets, but its runs count once.
    passes: dict[EvidenceFile, dict[str, Result]] = defaultdict(dict)
    for target, name in itertools.product(targets, names):
        for seen in target.results.get(name, ()):
            passes[seen.source][name] = seen.result
    proofs = [proof_of(source, by_test.values()) for source, by_test in passes.items()]
    issue = targets[0].rule.issue.id
    return Edit(issue, kind, description, names, [target.name for target in targets], proofs)


def proof_of(source: EvidenceFile, results: Collection[Result]) -> dict[str, Any]:
    streaks = (source.streaks.get(((r.issue, r.rule_hash), r.test)) for r in results)
    runs = [streak.newest for streak in streaks if streak and streak.newest]
    newest = max(runs, key=lambda run: run.time) if runs else source.evidence
    return {
        "machine": source.machine.describe(),
        "time": newest.time.isoformat(),
        "commit": newest.commit,
        "passes": sum(result.passes for result in results),
        "rehearsed": min((result.rehearsed for result in results), key=REACHES.index),
        "from": "ci" if source.ci else "verify",
    }
