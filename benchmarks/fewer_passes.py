"""A pytest plugin with only skipctl's setting of the garbage collector, to show the rest's cost."""

import pytest

from skipctl.support.memory import full_passes_postponed


@pytest.hookimpl(hookwrapper=True)
def pytest_collection():
    with full_passes_postponed():
        yield
