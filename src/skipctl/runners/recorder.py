"""In the pytest child: turn each test's reports into outcomes for the journal."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Generator
from typing import Any

import pytest

from skipctl.model.outcome import Outcome, Status
from skipctl.pytest_io.faults import FaultWatcher
from skipctl.pytest_io.reports import error_of
from skipctl.rules.signatures import failure_text
from skipctl.support import limits

Wrapper = Generator[None, Any, None]


def _place_of(error: BaseException, file: str) -> str:
    """Return the line that raised, and the test file's lines that led to it."""
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    own = [frame for frame in frames if os.path.basename(frame[0]) == os.path.basename(file)]
    return " ".join(f"{path}:{line}" for path, line in [*own, *frames[-1:]])


class Recorder:
    def __init__(
        self,
        write: Callable[..., None],
        identify: Callable[[pytest.Item], str],
        faults: FaultWatcher,
        *,
        allows_reruns: bool,
        is_worker: bool,
    ) -> None:
        self._write = write
        self._identify = identify
        self._faults = faults
        self._allows_reruns = allows_reruns
        self._is_worker = is_worker
        self._reports: list[tuple[pytest.TestReport, BaseException | None]] = []
        self._was_rerun = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        test, started = self._identify(item), time.monotonic()
        self._was_rerun = False
        self._write("start", test=test)
        result = yield
        outcomes = self._failures(test)
        if result.excinfo:  # pytest.exit(), or an interrupt
            outcomes.append(Outcome.of_error(test, failure_text(result.excinfo[1])))
        outcomes = outcomes or [self._without_failure(test)]
        self._reports = []  # tracebacks keep tensors alive
        is_culprit = self._faults.culprit is not None
        outcomes[0].seconds = time.monotonic() - started
        outcomes[0].properties = [(str(name), str(value)) for name, value in item.user_properties]
        for outcome in outcomes:
            outcome.is_fatal = is_culprit
        self._write("finish", outcomes=[outcome.to_json() for outcome in outcomes])
        if is_culprit:
            # No later test may run here, and an orderly exit can hang on a dead GPU.
            sys.stdout.flush()
            os._exit(1)

    # Not pytest_runtest_logreport: a plugin that reruns failures withholds their reports.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = (yield).get_result()
        if call.when == "setup" and self._reports and self._allows_reruns:
            self._reports, self._was_rerun = [], True
        error = call.excinfo.value if call.excinfo else None
        self._reports.append((report, error))
        if self._faults.culprit is not None and error is not None:
            # A suite's own hook may end the process as soon as it sees this report.
            self._write("fatal", error=failure_text(error))

    def _failures(self, test: str) -> list[Outcome]:
        """The reports are read last, when rules and other plugins have had their say."""
        failed = [(r, error) for r, error in self._reports if r.outcome in ("failed", "rerun")]
        # pytest also fails the test around a failed subtest, with no error of its own.
        failed = [entry for entry in failed if entry[1] is not None] or failed
        by_error: dict[str, Outcome] = {}
        for report, error in failed:
            outcome = Outcome.of_error(test, error_of(report, error))
            sections = (f"--- {title} ---\n{text}" for title, text in report.sections)
            outcome.details = "\n".join([report.longreprtext, *sections])[: limits.ERROR_CHARACTERS]
            if isinstance(error, AssertionError):
                outcome.assertion = _place_of(error, test.partition("::")[0])
            by_error.setdefault(outcome.error, outcome)
        return list(by_error.values())

    def _without_failure(self, test: str) -> Outcome:
        skips = [(report, error) for report, error in self._reports if report.skipped]
        for report, error in skips:
            if hasattr(report, "wasxfail"):
                return Outcome(
                    test, Status.XFAILED, error_of(report, error), details=report.wasxfail
                )
        calls = [report for report, _ in self._reports if report.when == "call"]
        # The shell around subtests passes even if they were skipped, which proves nothing.
        if not skips and any(report.passed for report in calls):
            return Outcome(test, Status.RERUN if self._was_rerun else Status.PASSED)
        return Outcome(test, Status.SKIPPED, error_of(*skips[0]) if skips else "it did not run")

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> bool | None:
        # pytest-timeout's thread ends the process, which would read as a crash.
        if settings.method != "thread" or self._is_worker:
            return None
        self._write("deadline", seconds=settings.timeout)
        return True
