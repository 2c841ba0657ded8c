"""The pytest child: it lists, collects or runs tests, and appends each step to a journal.

The journal is all that the supervisor trusts. A line is on disk before the step it announces.
"""

import json
import os
import sys
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from skipctl.model.nodeid import path_parts, relative_path
from skipctl.model.outcome import Status
from skipctl.pytest_io.items import Identifier
from skipctl.pytest_io.reports import error_of, import_error, is_test_file
from skipctl.rules.signatures import failure_text

Wrapper = Generator[None, Any, None]

# Options that would spread, cut short, repeat or fake the run, or overwrite the user's reports.
_NEUTRAL_OPTIONS: dict[str, Any] = {
    "skipctl_off": True,
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "forked": False,
    "maxfail": 0,
    "reruns": 0,
    "lf": False,
    "stepwise": False,
    "usepdb": False,
    "setuponly": False,
    "setupplan": False,
    "xmlpath": None,
    "basetemp": None,
    "continue_on_collection_errors": True,
}


class Journal:
    def __init__(self, task: dict[str, Any]) -> None:
        self._mode: str = task["mode"]
        self._files: list[str] = task["files"]
        self._wanted: list[str] = task["tests"]
        self._descriptor = os.open(task["journal"], os.O_WRONLY | os.O_APPEND)
        self._process = os.getpid()
        self._base = path_parts(task["base"])
        self._identify = Identifier()
        self._collected: list[pytest.Item] = []
        self._failures: list[str] = []
        self._skip_reason: str | None = None
        self._has_passed = False
        self._is_in_call = False

    def _id(self, item: pytest.Item) -> str:
        return self._identify(item).text(self._base)

    def _file_id(self, path: Path | str) -> str:
        return relative_path(path_parts(os.path.abspath(path)), self._base)

    def write(self, event: str, **fields: Any) -> None:
        if os.getpid() == self._process:  # a test may fork
            os.write(self._descriptor, json.dumps({"event": event, **fields}).encode() + b"\n")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        vars(config.option).update(_NEUTRAL_OPTIONS, collectonly=self._mode != "run")
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config = session.config
        split = [argument.partition("::") for argument in config.args]
        self.write("session", paths=[self._file_id(path) + sep + name for path, sep, name in split])
        config.args[:] = self._files or [path for path, _, _ in split]
        if self._files:
            config.option.pyargs = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        file, is_file = self._file_id(collector.path), is_test_file(collector)
        if is_file:
            self.write("import", file=file)
            if self._mode == "list":
                collector.collect = list  # type: ignore[method-assign]
        report = (yield).get_result()
        if report.failed or (report.skipped and is_file):
            error = error_of(report, import_error(report))
            self.write("unimportable", file=file, status=report.outcome, error=error)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._mode == "collect":
            self.write("progress")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        yield
        if self._mode == "run":
            by_name: dict[str, list[pytest.Item]] = {}
            for item in items:
                by_name.setdefault(self._id(item), []).append(item)
            items[:] = [item for name in self._wanted for item in by_name.get(name, ())]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._mode == "collect":
            selected = set(map(id, session.items))
            tests: dict[str, list[Any]] = {}
            for item in self._collected:
                test = self._identify(item)
                arguments = test.arguments().to_json() if test.arguments else None
                tests.setdefault(self._file_id(item.path), []).append(
                    (test.names, test.params, arguments, id(item) in selected)
                )
            for file, entries in tests.items():
                self.write("tests", file=file, tests=entries)
        if self._mode != "run":
            session.items.clear()  # or pytest would print them all

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        name = self._id(item)
        self._failures, self._skip_reason, self._has_passed = [], None, False
        self.write("start", test=name)
        started = time.monotonic()
        result = yield
        if result.excinfo:  # pytest.exit(), or an interrupt
            self._failures.append(failure_text(result.excinfo[1]))
        if self._failures:
            error = "\n".join(dict.fromkeys(self._failures))
            status = Status.of_error(error)
        elif self._has_passed:
            status, error = Status.PASSED, ""
        else:
            status, error = Status.SKIPPED, self._skip_reason or "it did not run"
        seconds = time.monotonic() - started
        self.write("finish", test=name, status=status, error=error, seconds=seconds)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Wrapper:
        self._is_in_call = True
        yield
        self._is_in_call = False

    # Not pytest_runtest_logreport: a plugin that reruns failures withholds their reports.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = (yield).get_result()
        text = error_of(report, call.excinfo.value if call.excinfo else None)
        if report.failed:
            self._failures.append(text)
        elif report.skipped:
            self._skip_reason = (
                f"xfailed by its own mark: {text}" if hasattr(report, "wasxfail") else text
            )
        elif call.when == "call" and not self._is_in_call:
            self._has_passed = True

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> bool | None:
        # pytest-timeout's thread ends the process, which would read as a crash.
        if settings.method != "thread":
            return None
        self.write("deadline", seconds=settings.timeout)
        return True


def main(arguments: list[str]) -> None:
    task = json.loads(Path(arguments[0]).read_bytes())
    journal = Journal(task)
    sys.argv[:] = ["pytest", *task["arguments"]]
    status = int(pytest.main(task["arguments"], plugins=[journal]))
    journal.write("end", status=status)
    sys.exit(status)
