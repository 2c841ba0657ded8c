"""Set a workaround's variables from a test's setup to its teardown."""

from collections.abc import Generator

import pytest

from skipctl.plugin.collection import DECISION
from skipctl.rules.matcher import Decision
from skipctl.support.text import one_line


def _with_variables(item: pytest.Item) -> Decision | None:
    if DECISION not in item.stash:  # `get` raises and catches an error, for nearly every test
        return None
    decision = item.stash[DECISION]
    return decision if decision.env and decision.action != "skip" else None


class Workarounds:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        decision = _with_variables(item)
        if decision is None:
            yield
            return
        with pytest.MonkeyPatch.context() as patch:
            for name, value in decision.env.items():
                patch.setenv(name, value)
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        decision = _with_variables(item)
        if decision and decision.conflict:
            pytest.fail(f"skipctl: {one_line(decision.conflict)}", pytrace=False)
