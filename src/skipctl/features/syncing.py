"""Refresh a database's record of its tickets."""

import os
from pathlib import Path

from skipctl.database.cache import open_catalog
from skipctl.edit.changes import locked
from skipctl.trackers.state import TrackerState
from skipctl.trackers.sync import open_trackers, synchronize


def sync_database(folder: Path, timeout: float) -> tuple[TrackerState, list[str]]:
    """Return the state that was written, and the reasons for which the sync counts as failed."""
    links = [link for issue in open_catalog([folder]).issues for link in issue.links]
    with locked(folder), open_trackers(os.environ, timeout) as trackers:
        state, failures = synchronize(links, TrackerState.read(folder), trackers)
        state.write(folder)
    return state, failures
