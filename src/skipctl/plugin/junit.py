"""Add skipctl's properties to each test's JUnit entry."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from skipctl.model.nodeid import Parts
from skipctl.plugin.collection import DECISION
from skipctl.plugin.properties import junit_properties
from skipctl.pytest_io.items import Identifier


class JunitProperties:
    def __init__(self, base: Parts) -> None:
        self._base = base
        self._identify = Identifier()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        decision = item.stash.get(DECISION, None)
        item.user_properties += junit_properties(self._identify(item), decision, self._base)
        yield
