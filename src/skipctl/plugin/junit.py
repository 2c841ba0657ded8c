"""Add skipctl's properties to each test's JUnit entry."""

import json

import pytest

from skipctl.model import junit
from skipctl.model.nodeid import Arguments, Parts
from skipctl.model.run_record import Redactor
from skipctl.plugin.collection import DECISION
from skipctl.pytest_io.items import Identifier
from skipctl.rules.matcher import Decision


def writes_junit(config: pytest.Config) -> bool:
    """`xmlpath_reruns` is PyTorch's --junit-xml-reruns."""
    return any(config.getoption(name, None) for name in ("xmlpath", "xmlpath_reruns"))


class JunitProperties:
    def __init__(self, base: Parts) -> None:
        self._base = base
        self._identify = Identifier()
        self._redactor = Redactor()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        test = self._identify(item)
        properties = item.user_properties
        properties.append((junit.ID, test.text(self._base)))
        if DECISION in item.stash:
            decision = item.stash[DECISION]
            properties.append((junit.ISSUES, ",".join(decision.issue_ids)))
            properties.append((junit.ACTION, decision.action))
            if test.arguments and any(rule.params or rule.dtypes for rule in decision.rules):
                properties.append((junit.ARGUMENTS, self._as_text(test.arguments(), decision)))

    def _as_text(self, arguments: Arguments, decision: Decision) -> str:
        # `check` needs a parameter that a rule selects by, even one that is called `key`.
        needed = {name for rule in decision.rules for name in rule.params}
        values = {
            name: self._redactor.value("" if name in needed else name, value)
            for name, value in arguments.values.items()
        }
        return json.dumps(Arguments(values, arguments.dtypes).to_json())
