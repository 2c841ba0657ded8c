"""What a CI run's pytest options say about the tests that it ran, and how."""

import re
from collections.abc import Sequence

from skipctl.model.pytest_options import parse_arguments

Option = tuple[str, str]

_CHOOSING = frozenset(("-k", "-m", "--lf", "--last-failed", "--sw", "--stepwise"))
_LEAVING_OUT = frozenset(("--deselect", "--ignore", "--ignore-glob"))
_OUTPUT = re.compile(r"-[qvsr]|--(quiet|verbose|tb|color|durations|junit-?xml|basetemp|html)")


def parse(arguments: Sequence[str]) -> list[Option]:
    """Return names and values. A path has no name, unless it may be the value of a long option."""
    options: list[Option] = []
    for name, values in parse_arguments(arguments):
        options += [(name, values[0] if values else ""), *(("", path) for path in values[1:])]
    return options


def setting(options: Sequence[Option]) -> frozenset[Option]:
    """Return the options that may change an outcome."""
    return frozenset(
        (name, value)
        for name, value in options
        if name and name not in _CHOOSING | _LEAVING_OUT and not _OUTPUT.fullmatch(name)
    )


def is_narrowed(options: Sequence[Option]) -> bool:
    """Whether the run may have left out some tests of any file."""
    return any(
        name in _CHOOSING or ("::" in value and name not in _LEAVING_OUT | {"-W", "-o"})
        for name, value in options
    )


def left_out(options: Sequence[Option]) -> list[str]:
    """Return the files and folders that the run was told to pass over, wholly or in part."""
    return [value.partition("::")[0] for name, value in options if name in _LEAVING_OUT]


def were_in_force(wanted: Sequence[str], options: Sequence[Option]) -> bool:
    names = {name for name, _ in options}
    # What follows a flag such as --runslow is a path, not its value.
    return all(each in options or (not each[1] and each[0] in names) for each in parse(wanted))
