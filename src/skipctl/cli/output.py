"""Printing. Users' text passes through here, and stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from skipctl.support.text import one_line

_PIPED_WIDTH = 400


def say(text: str = "", colour: str | None = None, *, bold: bool = False) -> None:
    click.secho(one_line(text), fg=colour, bold=bold or None, file=sys.stdout)


def inform(text: str) -> None:
    """Print what is not the result."""
    print(one_line(text), file=sys.stderr, flush=True)


def warn(texts: Iterable[str]) -> None:
    for text in texts:
        inform(f"warning: {text}")


def say_some(lines: Sequence[str], most: int, indent: str = "  ") -> None:
    for line in lines[:most]:
        say(indent + line)
    if len(lines) > most:
        say(f"{indent}... and {len(lines) - most:,} more (--format json has all)")


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(str(cell))) for cell in row))
    # A log is searched with grep, so its lines are not wrapped to a terminal's width.
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def print_diff(diff: str) -> None:
    """Print a diff that `git apply` takes. On a terminal, it is coloured and made inert."""
    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(diff.encode("utf-8", "backslashreplace"))
        return
    for line in diff.splitlines():
        say(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
