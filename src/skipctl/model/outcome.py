"""What every reader of results yields. They stream, so a file's size costs no memory."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from skipctl.model.nodeid import Arguments

FAILURES = ("failed", "crashed", "hung")
_WORKER_CRASH = re.compile(r"worker '?gw\d+'? crashed while running")
_TIMEOUT = re.compile(r"^Failed: Timeout", re.MULTILINE)


@dataclass(slots=True)
class Outcome:
    id: str
    status: str
    """passed, skipped, xfailed, rerun, or one of FAILURES."""
    error: str = ""
    classname: str | None = None
    """JUnit's dotted path and classes. Then `id` holds the test's own name alone."""
    file: str | None = None
    is_from_base: bool = False
    """The id is the plugin's own, from the database's parent folder."""
    is_error_partial: bool = False
    is_class_unknown: bool = False
    arguments: Arguments | None = None


class Problem(NamedTuple):
    """Why a run cannot be trusted to be complete."""

    text: str


class Unnamed(NamedTuple):
    """Tests that a quiet log counts, but does not name."""

    tests: int


Event = Outcome | Problem | Unnamed


def failure_status(error: str) -> str:
    if _WORKER_CRASH.search(error):
        return "crashed"
    if error.startswith("[XPASS(strict)] now passes"):
        return "passed"
    return "hung" if _TIMEOUT.search(error) else "failed"
