"""From a test's runs to its verdict under a rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from skipctl.model.outcome import Outcome, Status
from skipctl.results.evidence import Result, Verdict
from skipctl.rules.judge import is_known
from skipctl.rules.rules import Rule
from skipctl.rules.signatures import headline


@dataclass(eq=False)
class TestToVerify:
    """One hidden test, and its runs so far."""

    id: str
    rules: list[Rule]
    repeat: int
    command: Sequence[str] = ()
    pass_output: Sequence[str] = ()
    runs: list[Outcome] = field(default_factory=list)
    note: str = ""
    times_polluted: int = 0
    last_failure_at: float = 0.0

    @property
    def group(self) -> str:
        """Tests of one file may share a process."""
        return self.id if self.command else self.id.partition("::")[0]

    @property
    def has_passed(self) -> bool:
        return any(run.passed for run in self.runs)

    @property
    def has_failed(self) -> bool:
        return any(run.is_failure for run in self.runs)

    @property
    def is_finished(self) -> bool:
        if not self.runs:
            return False
        last = self.runs[-1]
        if len(self.runs) >= self.repeat or not (last.passed or last.is_failure):
            return True
        if self.has_passed and self.has_failed:
            return True
        # Repeating a plain failure is cheap, and finds flaky tests. These two are not cheap.
        if any(rule.is_flaky_or_intermittent for rule in self.rules):
            return False
        is_known_crash = (last.status is Status.CRASHED or last.is_fatal) and all(
            is_known(last, r, self.rules) for r in self.rules
        )
        return last.status is Status.HUNG or is_known_crash

    def verdict(self, rule: Rule) -> Verdict:
        failures = [run for run in self.runs if run.is_failure]
        if not self.is_finished:
            return "not-run"
        if not failures:
            return "fixed" if all(run.passed for run in self.runs) else "not-run"
        if self.has_passed:
            return "flaky"
        return (
            "still-failing"
            if all(is_known(run, rule, self.rules) for run in failures)
            else "changed"
        )

    def results(self) -> list[Result]:
        note = self.note
        if not self.is_finished:
            note = "not reached"
        elif self.runs[-1].status is Status.XFAILED:
            note = f"xfailed by its own mark: {headline(self.runs[-1].error)}"
        elif self.runs[-1].status is Status.SKIPPED:
            note = self.runs[-1].error.partition("\n")[0]
        return [
            result_of(self.id, rule, self.verdict(rule), self.runs, note, finished=self.is_finished)
            for rule in self.rules
        ]


def result_of(
    test: str,
    rule: Rule,
    verdict: Verdict,
    runs: Sequence[Outcome] = (),
    note: str = "",
    *,
    finished: bool = True,
) -> Result:
    return Result(
        test=test,
        issue=rule.issue.id,
        rule=rule.index,
        verdict=verdict,
        rule_hash=rule.behaviour_hash,
        runs=list(runs),
        note=note,
        finished=finished,
    )
