"""What pytest's collection reports mean."""

import pytest

from skipctl.rules.signatures import failure_text


def is_test_file(collector: pytest.Collector) -> bool:
    """Before pytest 8, a package is a file too."""
    return isinstance(collector, pytest.File) and collector.path.name != "__init__.py"


def import_error(report: pytest.CollectReport) -> BaseException | None:
    """Return what stopped a collector, without pytest's wrapper around it."""
    call = getattr(report, "call", None)
    if not call or not call.excinfo:
        return None
    error: BaseException = call.excinfo.value
    if isinstance(error, pytest.Collector.CollectError):
        return error.__cause__ or error
    return error


def error_of(report: pytest.TestReport | pytest.CollectReport, error: BaseException | None) -> str:
    """Return the text that rules match. A plugin can fail a report with no exception."""
    return report.longreprtext if error is None else failure_text(error)
