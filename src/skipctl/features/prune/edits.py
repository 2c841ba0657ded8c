"""The record of one edit, and of the runs that justify it. Its fields are prune's JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from skipctl.features.prune.evidence_set import EvidenceFile
from skipctl.features.prune.rule_evidence import TargetEvidence


@dataclass
class Edit:
    issue: str
    kind: str
    description: str
    tests: list[str]
    targets: list[str]
    proofs: list[dict[str, Any]]
    """For each machine: its facts, and how many runs passed."""


def record(
    kind: str, description: str, tests: Iterable[str], targets: Sequence[TargetEvidence]
) -> Edit:
    names = sorted(tests)
    # One file can count for several targets, and its runs must count once.
    results = {
        (r.source, n): r.result for t in targets for n in names for r in t.results.get(n, ())
    }
    passes: Counter[EvidenceFile] = Counter()
    for (source, _), result in results.items():
        passes[source] += result.passes
    proofs = [
        {
            "machine": source.machine.describe(),
            "time": source.evidence.time.isoformat(),
            "commit": source.evidence.commit,
            "passes": number,
        }
        for source, number in passes.items()
    ]
    issue = targets[0].rule.issue.id
    return Edit(issue, kind, description, names, [target.name for target in targets], proofs)
