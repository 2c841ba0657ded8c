"""Run-time hooks: turn an expected failure into an xfail."""

from collections.abc import Generator
from typing import Any

import pytest

from skipctl.model.outcome import NOW_PASSES, Outcome
from skipctl.plugin.collection import DECISION
from skipctl.rules.judge import rules_expecting
from skipctl.rules.matcher import Decision, Matcher
from skipctl.rules.rules import Rule
from skipctl.rules.signatures import failure_text, headline
from skipctl.support.errors import SkipctlError
from skipctl.support.text import one_line, shorten

Wrapper = Generator[None, Any, None]


class Outcomes:
    """What happened travels on each report as `skipctl`, so that it crosses xdist's channel."""

    def __init__(self, config: pytest.Config, matcher: Matcher) -> None:
        self._matcher = matcher
        self._strict = config.option.skipctl_strict
        self._run_xfail = config.getoption("runxfail", False)
        self._machine_note: dict[str, Any] | None = None
        if hasattr(config, "workerinput"):
            machine = matcher.machine
            self._machine_note = {
                "machine": machine.describe(),
                "facts": machine.to_json(),
                "warnings": list(machine.warnings),
            }
        self._rules_seen: set[Rule] = set()
        self._skip_notes: dict[Decision, dict[str, Any]] = {}
        self._is_in_call = False
        self._has_failed = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Wrapper:
        self._is_in_call = True
        yield
        self._is_in_call = False

    # The outermost wrapper sees the outcome after unittest's and the xfail marker's hooks.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Wrapper:
        report = (yield).get_result()
        if self._machine_note:
            report.skipctl_worker, self._machine_note = self._machine_note, None
        decision = item.stash.get(DECISION, None)
        if decision is None:
            return
        self._has_failed &= call.when != "setup"
        if decision.action == "skip":
            if call.when == "setup":
                self._note_skip(report, decision)
        elif (
            not decision.expects_failure or self._run_xfail or (decision.env and decision.conflict)
        ):
            if call.when == "call" and report.passed and decision.env and not self._is_in_call:
                self._note(report, "worked around", [rule for rule in decision.rules if rule.env])
        elif report.failed:
            self._has_failed = True
            if call.excinfo is not None:
                self._settle_failure(report, call.excinfo.value, decision)
        elif (
            call.when == "call" and report.passed and not self._is_in_call and not self._has_failed
        ):
            # A pass after a rerun does not show that the test is fixed.
            self._settle_pass(report, decision, is_rerun=getattr(item, "execution_count", 1) > 1)

    def _settle_failure(self, report: Any, error: BaseException, decision: Decision) -> None:
        text = failure_text(error)
        try:
            charged = rules_expecting(Outcome.of_error(report.nodeid, text), decision)
        except SkipctlError as slow:
            report.sections.append(("skipctl", str(slow)))
            self._note(report, "changed", decision.deciding_rules, str(slow))
            return
        if charged:
            report.outcome = "skipped"
            report.wasxfail = one_line(
                "; ".join(dict.fromkeys(rule.issue.label for rule in charged))
            )
            self._note(report, "xfailed", charged)
            return
        expecting = [rule for rule in decision.rules if rule.action in ("xfail", "flaky")]
        lines = [f"{rule.issue.id} expects: {error}" for rule in expecting for error in rule.error]
        report.sections.append(
            ("skipctl: a known failure failed in a new way", "\n".join(map(one_line, lines)))
        )
        self._note(report, "changed", expecting, shorten(headline(text), 200))

    def _settle_pass(self, report: Any, decision: Decision, *, is_rerun: bool) -> None:
        if decision.action == "flaky" or is_rerun:
            self._note(report, "passed", decision.deciding_rules)
            return
        self._note(report, "now passing", decision.deciding_rules)
        if self._strict:
            report.outcome = "failed"
            report.longrepr = f"{NOW_PASSES}: {one_line(decision.reason)}"
        else:
            report.wasxfail = f"now passes: {one_line(decision.reason)}"

    def _note_skip(self, report: Any, decision: Decision) -> None:
        """Skips come by the thousand, so those of one decision share a note."""
        if decision not in self._skip_notes:
            self._note(report, "skipped", decision.deciding_rules)
            self._skip_notes[decision] = report.skipctl
        report.skipctl = self._skip_notes[decision]

    def _note(self, report: Any, state: str, rules: list[Rule], detail: str = "") -> None:
        report.skipctl = note = {"state": state, "issues": [rule.issue.id for rule in rules]}
        if detail:
            note["detail"] = detail
        if not self._rules_seen.issuperset(rules):
            self._rules_seen.update(rules)
            if warnings := self._matcher.warnings(rules):
                note["warnings"] = warnings
