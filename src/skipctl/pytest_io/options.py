"""The options that a pytest process really runs with."""

import os
import shlex

import pytest


def effective_arguments(config: pytest.Config) -> list[str]:
    """Return them in pytest's own order, without the paths to collect."""
    given = map(str, config.invocation_params.args)
    arguments = [*config.getini("addopts"), *shlex.split(os.getenv("PYTEST_ADDOPTS", "")), *given]
    for path in reversed(config.option.file_or_dir or ()):
        # The same word may also be an option's value, so one that follows no option goes first.
        places = [index for index, argument in enumerate(arguments) if argument == path]
        free = [index for index in places if not index or arguments[index - 1][:1] != "-"]
        if places:
            del arguments[(free or places)[-1]]
    return arguments
