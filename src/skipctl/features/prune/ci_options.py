"""What a CI run's pytest options say about the tests that it ran, and how."""

import re
from collections.abc import Sequence

Option = tuple[str, str]

_CHOOSING = frozenset(("-k", "-m", "--lf", "--last-failed", "--sw", "--stepwise"))
_LEAVING_OUT = frozenset(("--deselect", "--ignore", "--ignore-glob"))
_OUTPUT = re.compile(r"-[qvsr]|--(quiet|verbose|tb|color|durations|junit-?xml|basetemp|html)")
_SHORT_WITH_A_VALUE = frozenset(("-k", "-m", "-W", "-p", "-o", "-c", "-n", "-r"))
_SHORT_NAMES = {"--pythonwarnings": "-W", "--override-ini": "-o", "--numprocesses": "-n"}


def parse(arguments: Sequence[str]) -> list[Option]:
    """Return names and values. A path has no name, unless it may be the value of a long option."""
    options: list[Option] = []
    may_take_a_value = False
    for word in arguments:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            options.append((_SHORT_NAMES.get(name, name), value))
            may_take_a_value = not equals
        elif word.startswith("-"):
            letters = word[1:]
            while letters and f"-{letters[0]}" not in _SHORT_WITH_A_VALUE:
                options.append((f"-{letters[0]}", ""))
                letters = letters[1:]
            if letters:
                options.append((f"-{letters[0]}", letters[1:]))
            may_take_a_value = len(letters) == 1
        elif may_take_a_value:
            options[-1] = options[-1][0], word
            may_take_a_value = False
        else:
            options.append(("", word))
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
