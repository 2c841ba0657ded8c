"""Find the test that leaves its process unable to use the GPU."""

import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

import pytest

from skipctl.pytest_io.reports import error_of
from skipctl.rules.fatal import is_fatal

PLUGIN_NAME = "skipctl-faults"


def accelerators_in_use() -> list[Any]:
    """torch is never imported here, and a device that is not in use is not initialised."""
    torch = sys.modules.get("torch")
    modules = [getattr(torch, name, None) for name in ("cuda", "xpu")] if torch else []
    return [module for module in modules if getattr(module, "is_initialized", bool)()]


def synchronize() -> None:
    __tracebackhide__ = True
    for accelerator in accelerators_in_use():
        accelerator.synchronize()


def _device_still_works() -> bool:
    try:
        synchronize()
    except RuntimeError:
        return False
    return True


class FaultWatcher:
    """One for each process, shared by the plugin and the runner's journal."""

    def __init__(self, fatal_errors: Sequence[str], syncs: Callable[[pytest.Item], bool]) -> None:
        self._fatal_errors = fatal_errors
        self._syncs = syncs
        self.culprit: pytest.Item | None = None
        """The first test after which this process is unusable."""

    def is_victim(self, item: pytest.Item) -> bool:
        return self.culprit is not None and self.culprit is not item

    # GPU work is asynchronous: without a wait, a fault would surface in the next test.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if self.culprit is None and self._syncs(item):
            synchronize()

    # Again, for a test that failed in another way first, and for the work of its fixtures.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if self.culprit is None and self._syncs(item):
            synchronize()

    # The innermost wrapper sees an error before a marker or a rule makes it an xfail.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if self.culprit is not None or call.excinfo is None or report.skipped:
            return
        if (
            is_fatal(error_of(report, call.excinfo.value), self._fatal_errors)
            # PyTorch's MultiProcContinuousTest skips the rest of its class after a failure.
            or getattr(getattr(item, "cls", None), "poison_pill", False) is True
            or (call.when == "teardown" and self._syncs(item) and not _device_still_works())
        ):
            self.culprit = item
