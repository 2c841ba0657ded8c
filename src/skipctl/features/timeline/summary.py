"""One test's entries on one target, summed up."""

import datetime
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from skipctl.history.runs import Entry, Run
from skipctl.model.outcome import Status

LETTERS = {
    Status.PASSED: ".",
    Status.FAILED: "F",
    Status.XFAILED: "x",
    Status.RERUN: "R",
    Status.CRASHED: "C",
    Status.HUNG: "H",
    Status.SKIPPED: "s",
}
Changes = dict[str, tuple[str | None, str | None]]


@dataclass
class Summary:
    target: str
    strip: str
    """The latest outcomes, the newest last."""
    runs: int
    """Those in which the test really ran."""
    failures: int
    """Also xfails, and passes after a retry."""
    state: str = "not-run"
    """Or `passing` or `failing`, by the last run."""
    since: datetime.datetime | None = None
    """The first run of the present state."""
    streak: int = 0
    last_run: datetime.datetime | None = None
    flips: int = 0
    """How often it went from passing to failing, or back."""
    changed: Changes = field(default_factory=dict)
    """Across the latest flip. None is a package that is not installed."""
    error: str | None = None
    """The latest."""


def summarize(target: str, entries: Sequence[Entry], strip_length: int) -> Summary:
    ran = [entry for entry in entries if entry.outcome.status is not Status.SKIPPED]
    strip = "".join(LETTERS[entry.outcome.status] for entry in entries[-strip_length:])
    summary = Summary(target, strip, len(ran), sum(not entry.outcome.passed for entry in ran))
    if not ran:
        return summary
    streaks = [list(group) for _, group in itertools.groupby(ran, lambda e: e.outcome.passed)]
    latest = streaks[-1]
    summary.state = "passing" if latest[0].outcome.passed else "failing"
    summary.since, summary.last_run = latest[0].run.time, latest[-1].run.time
    summary.streak, summary.flips = len(latest), len(streaks) - 1
    summary.error = next((e.outcome.error for e in reversed(ran) if e.outcome.error), None)
    if summary.flips:
        summary.changed = _changes(streaks[-2][-1].run, latest[0].run)
    return summary


def _changes(before: Run, after: Run) -> Changes:
    """What only one of the two runs recorded is unknown, and so no change."""
    changed: Changes = {}
    drivers = _differing(before, after, "driver")
    if len(drivers) == 1:
        [changed["driver"]] = drivers.values()
    elif drivers:
        old = ", ".join(f"{scale} {pair[0]}" for scale, pair in drivers.items())
        new = ", ".join(f"{scale} {pair[1]}" for scale, pair in drivers.items())
        changed["driver"] = old, new
    if before.commit and after.commit and not _is_same_commit(before.commit, after.commit):
        changed["commit"] = before.commit, after.commit
    for name, versions in _differing(before, after, "packages").items():
        changed[f"package {name}" if name in ("driver", "commit") else name] = versions
    return changed


def _differing(before: Run, after: Run, fact: str) -> Changes:
    old, new = before.machine.get(fact) or {}, after.machine.get(fact) or {}
    return {n: (old[n], new[n]) for n in sorted(old.keys() & new.keys()) if old[n] != new[n]}


def _is_same_commit(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return short == long or (len(short) >= 7 and len(long) >= 40 and long.startswith(short))
