"""Add skipctl's properties to each test's JUnit entry."""

import json
from collections.abc import Generator

import pytest

from skipctl.model import junit
from skipctl.model.nodeid import Parts
from skipctl.plugin.collection import DECISION
from skipctl.pytest_io.items import Identifier


class JunitProperties:
    def __init__(self, base: Parts) -> None:
        self._base = base
        self._identify = Identifier()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        test = self._identify(item)
        properties = item.user_properties
        properties.append((junit.ID, test.text(self._base)))
        if decision := item.stash.get(DECISION, None):
            properties.append((junit.ISSUES, ",".join(decision.issue_ids)))
            properties.append((junit.ACTION, decision.action))
            if test.arguments and any(rule.params or rule.dtypes for rule in decision.rules):
                properties.append((junit.ARGUMENTS, json.dumps(test.arguments().to_json())))
        yield
