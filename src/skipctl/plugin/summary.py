"""The end-of-run summary, gathered from reports so that it is the same under xdist."""

from collections import Counter, defaultdict
from typing import Any

import pytest

from skipctl.database.compiled import Catalog
from skipctl.machine.facts import Machine
from skipctl.support.text import one_line, shorten

_LINES_SHOWN = 50
# A test with several reports counts under the last of its states in this order.
_STATES = ("skipped", "worked around", "passed", "now passing", "xfailed", "changed")


class Summary:
    def __init__(self, catalog: Catalog) -> None:
        self.machine: Machine | None = None
        self._catalog = catalog
        self._notes: dict[str, dict[str, Any]] = {}
        self._worker_machines: Counter[str] = Counter()
        self._warnings: dict[str, None] = {}
        self._all_were_deselected = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if worker := getattr(report, "skipctl_worker", None):
            self._worker_machines[worker["machine"]] += 1
            self._warnings.update(dict.fromkeys(worker["warnings"]))
        note = getattr(report, "skipctl", None)
        if note is None or str(report.outcome) == "rerun":
            return
        if "warnings" in note:
            self._warnings.update(dict.fromkeys(note["warnings"]))
        earlier = self._notes.get(report.nodeid)
        if earlier is None or _STATES.index(note["state"]) > _STATES.index(earlier["state"]):
            self._notes[report.nodeid] = note
        elif note["state"] == earlier["state"]:
            self._notes[report.nodeid] = {**earlier, "issues": earlier["issues"] + note["issues"]}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._all_were_deselected |= "skipctl_all_deselected" in getattr(node, "workeroutput", {})

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._all_were_deselected and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        warnings = [*(self.machine.warnings if self.machine else ()), *self._warnings]
        if not self._notes and not warnings:
            return
        terminalreporter.section("skipctl")
        is_verbose = terminalreporter.verbosity > 0
        workers = [f"{number} x {machine}" for machine, number in self._worker_machines.items()]
        passing = self._tests("now passing")
        for heading, lines, style in (
            ("Workers:", workers, {}),
            ("Known issues:", self._counts(), {}),
            ("Now passes (`skipctl verify` can prove it):", passing, {"green": True}),
            ("Failed in a new way:", self._tests("changed"), {"red": True}),
            ("Warnings:", warnings, {"yellow": True}),
        ):
            if len(lines) > _LINES_SHOWN and not is_verbose:
                lines[_LINES_SHOWN:] = [f"... {len(lines) - _LINES_SHOWN} more (-v shows all)"]
            if lines:
                terminalreporter.line(heading, bold=True, **style)
                terminalreporter.line("\n".join(f"  {one_line(line)}" for line in lines))

    def _counts(self) -> list[str]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for note in self._notes.values():
            for issue in set(note["issues"]):
                counts[issue][note["state"]] += 1
        titles = {issue.id: issue.title for issue in self._catalog.issues}
        return [
            f"{issue}: {', '.join(f'{states[s]} {s}' for s in _STATES if states[s])}"
            f" - {shorten(titles.get(issue, ''), 80)}"
            for issue, states in sorted(counts.items())
        ]

    def _tests(self, state: str) -> list[str]:
        return [
            f"{test} ({', '.join(dict.fromkeys(note['issues']))}) {note.get('detail', '')}".rstrip()
            for test, note in sorted(self._notes.items())
            if note["state"] == state
        ]
