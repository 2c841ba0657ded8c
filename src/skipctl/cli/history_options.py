"""The --history option, which means the same in every command."""

from collections.abc import Callable

import click

from skipctl.cli.options import Databases, Function
from skipctl.history.address import Address

_WHERE = "a file or postgresql:// address (default: SKIPCTL_HISTORY, else .skipctl/history.sqlite)."


def history_option(function: Function) -> Function:
    """For the commands that always use the history."""
    return click.option("--history", metavar="FILE|URL", help=f"The history: {_WHERE}")(function)


def optional_history(purpose: str) -> Callable[[Function], Function]:
    """For the commands that use it on request. Given bare, the option's value is empty."""
    return click.option(
        "--history", metavar="[FILE|URL]", is_flag=False, flag_value="", help=f"{purpose}: {_WHERE}"
    )


def address_of(given: str | None, databases: Databases) -> Address:
    return Address.find(given, databases.folders()[0].absolute())
