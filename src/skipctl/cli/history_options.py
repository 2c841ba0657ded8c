"""The --history option, which means the same in every command."""

import click

from skipctl.cli.options import Databases, Decorator
from skipctl.history.address import Address


def history_option(purpose: str = "") -> Decorator:
    """Given bare, its value is empty. A command that reads the history only on request says why."""
    text = f"The history (default: SKIPCTL_HISTORY, else .skipctl/history.sqlite). {purpose}"
    return click.option(
        "--history", metavar="[FILE|URL]", is_flag=False, flag_value="", help=text.rstrip()
    )


def address_of(given: str | None, databases: Databases) -> Address:
    return Address.find(given, databases.folders()[0].absolute())
