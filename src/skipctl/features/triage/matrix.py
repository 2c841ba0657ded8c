"""Causes against machines: what each cause's tests did on each machine."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from skipctl.features.triage.classified import CATEGORIES, ClassifiedOutcome, MachineResults
from skipctl.model.outcome import Status


@dataclass
class Cell:
    """Each of the cause's tests counts once."""

    failed: dict[str, list[str]] = field(default_factory=dict)
    """With this cause, by category."""
    others: Counter[str] = field(default_factory=Counter)
    """By one of `OTHER_STATES`."""


# An xfailed test's error is in no results file, so it cannot be given a cause.
OTHER_STATES = ("failed_otherwise", "xfailed", "passed", "not_run")


@dataclass
class Row:
    cause: str | None
    """None for tests that were only ever xfailed: their issues stand for the cause."""
    error: str
    category: str
    """The worst on any machine."""
    issues: set[str] = field(default_factory=set)
    tests: dict[str, None] = field(default_factory=dict)
    cells: dict[str, Cell] = field(default_factory=dict)
    """By the machine's name."""


def _has_failed(result: ClassifiedOutcome) -> bool:
    return result.status not in (Status.PASSED, Status.XFAILED)


def _rows(machines: Sequence[MachineResults]) -> list[Row]:
    results = [entry for machine in machines for entry in machine.tests.items()]
    has_cause = {test for test, result in results if _has_failed(result)}
    rows: dict[str | tuple[str, ...], Row] = {}
    for test, result in results:
        if _has_failed(result):
            row = rows.setdefault(result.cause, Row(result.cause, result.error, result.category))
        elif result.status is Status.XFAILED and test not in has_cause:
            row = rows.setdefault(tuple(result.issues), Row(None, "", result.category))
        else:
            continue
        row.category = min(row.category, result.category, key=CATEGORIES.index)
        row.issues.update(result.issues)
        row.tests[test] = None
    return sorted(rows.values(), key=lambda row: (CATEGORIES.index(row.category), -len(row.tests)))


def causes_against_machines(machines: Sequence[MachineResults]) -> list[Row]:
    """The causes that need action come first, and then the largest."""
    rows = _rows(machines)
    tests = {test for row in rows for test in row.tests}
    for machine in machines:
        passed, xfailed = machine.passed.among(tests), machine.xfailed.among(tests)
        for row in rows:
            cell = row.cells[machine.name] = Cell()
            for test in row.tests:
                result = machine.tests.get(test)
                if result and _has_failed(result) and result.cause == row.cause:
                    cell.failed.setdefault(result.category, []).append(test)
                elif result and _has_failed(result):
                    cell.others["failed_otherwise"] += 1
                elif result and result.status is Status.XFAILED:
                    cell.others["xfailed"] += 1
                elif test in passed:
                    cell.others["passed"] += 1
                else:
                    cell.others["xfailed" if test in xfailed else "not_run"] += 1
    return rows
