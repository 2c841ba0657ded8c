"""A pytest plugin that gives each xdist worker of a child its own journal."""

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    given = getattr(config, "workerinput", {})
    if "skipctl_task" in given:
        from skipctl.runners.journal import Journal

        journal = Journal(given["skipctl_task"], given["workerid"])
        journal.take_over(config)
        config.pluginmanager.register(journal)
