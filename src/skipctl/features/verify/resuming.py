"""Go on from an earlier evidence file, losing none of its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skipctl.features.verify.verdicts import Rehearsed, TestToVerify
from skipctl.results.evidence import Coverage, Evidence, Result, read_evidence
from skipctl.rules.rules import Rule
from skipctl.support.errors import SkipctlError

_PACKAGES_NAMED = 5


def differences(ours: Evidence, earlier: Evidence, *keys: str) -> list[str]:
    """Name the facts of the machine, and those of `keys`, in which two runs differ."""
    machine = ours.machine.model_dump(exclude={"sources", "name", "packages"})
    theirs = earlier.machine.model_dump()
    changed = [key for key in machine if machine[key] != theirs[key]]
    if packages := ours.differing_packages(earlier):
        changes = ", ".join(packages[:_PACKAGES_NAMED])
        changed.append(f"packages ({changes}{', ...' if packages[_PACKAGES_NAMED:] else ''})")
    for key in keys:
        # The first release did not record all of them.
        if key in earlier.model_fields_set and getattr(earlier, key) != getattr(ours, key):
            changed.append(key)
    return changed


def read_resumable(path: Path, header: Evidence) -> Evidence:
    earlier = read_evidence(path)
    keys = ("shard", "commit", "target", "gpu_found", "pytest_arguments")
    changes = differences(header, earlier, *keys)
    if earlier.uncommitted != header.uncommitted:
        changes.append("uncommitted changes")
    if earlier.machine.name != header.machine.name:
        changes.append("machine name")
    if changes:
        problem = f"cannot resume, as that run differs in: {', '.join(changes)}"
        raise SkipctlError(f"{problem}; start anew without --resume", path)
    return earlier


@dataclass
class Carried:
    """What the earlier run found about issues that this one is not about."""

    results: list[Result] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)


def take_over(earlier: Evidence, rules: Sequence[Rule], tests: Sequence[TestToVerify]) -> Carried:
    """Give each test the runs that it has had."""
    by_key = {(r.test, r.issue, r.rule_hash): r for r in earlier.results}
    for test in tests:
        found = [by_key.get((test.id, rule.issue.id, rule.behaviour_hash)) for rule in test.rules]
        if (result := found[0]) and all(found):
            test.runs = list(result.runs)
            if result.rehearsed and result.verdict != "not-run" and test.needs_rehearsal:
                test.rehearsed = Rehearsed(result.rehearsed, result.verdict, result.note)
                test.rehearsed.fails_after, test.rehearsed.breaks = (
                    result.fails_after,
                    result.breaks,
                )
                test.rehearsed.command = result.command
    issues = {rule.issue.id for rule in rules}
    return Carried(
        [result for result in earlier.results if result.issue not in issues],
        [coverage for coverage in earlier.coverage if coverage.issue not in issues],
    )
