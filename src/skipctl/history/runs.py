"""What goes into the history, and what comes out."""

import datetime
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skipctl.model.outcome import Outcome


def run_key(*parts: object) -> str:
    """Hash what identifies a run. Stored keys depend on it, so it never changes."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@dataclass(eq=False)
class Run:
    key: str
    """The same whenever this run is given."""
    time: datetime.datetime
    machine: Mapping[str, Any]
    """As `Machine.to_json` gives it."""
    target: str | None = None
    commit: str | None = None
    options: Sequence[str] = ()
    is_stated: bool = False
    """The machine was given to `record` by flags, which are taken as true."""
    is_evidence: bool = False
    """It is from `verify`, and has one outcome for all of a test's repeats."""


@dataclass
class NewRun:
    run: Run
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By test id, from the database's parent folder."""
    evidence: str | None = None
    """The whole evidence file."""


class Entry(NamedTuple):
    """One test in one run. The outcome has only its status and, for a failure, its error."""

    run: Run
    outcome: Outcome
