"""Printing. Users' text passes through here, and stays text."""

import contextlib
import json
import os
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from skipctl.cli.table import table_lines
from skipctl.support.text import one_line


class _StatusLine:
    """The terminal's last line, drawn over and over. Other output erases it first."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._length = 0

    def draw(self, text: str) -> None:
        # Only a carriage return moves the cursor, since every console knows that one.
        with self._lock, contextlib.suppress(OSError):
            if text or self._length:
                room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
                sys.stderr.write(f"\r{text.ljust(self._length)[:room]}\r")
                sys.stderr.flush()
                self._length = len(text)

    @contextlib.contextmanager
    def erased(self) -> Iterator[None]:
        with self._lock:
            self.draw("")
            yield


STATUS_LINE = _StatusLine()


def say(text: str = "", colour: str | None = None, *, bold: bool = False) -> None:
    with STATUS_LINE.erased():
        click.secho(one_line(text), fg=colour, bold=bold or None, file=sys.stdout)


def inform(text: str) -> None:
    """Print what is not the result."""
    with STATUS_LINE.erased():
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
    cells = [headings, *([one_line(str(cell)) for cell in row] for row in rows)]
    # A log is searched with grep, so its lines are not wrapped to a terminal's width.
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    rule = "─" if (sys.stdout.encoding or "").lower().startswith("utf") else "-"
    is_heading = True
    for line in table_lines(cells, room, rule):
        is_heading = is_heading and not line.startswith(rule)
        say(line, bold=is_heading)


def print_diff(diff: str) -> None:
    """Print a diff that `git apply` takes. On a terminal, it is coloured and made inert."""
    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(diff.encode("utf-8", "backslashreplace"))
        return
    for line in diff.splitlines():
        say(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
