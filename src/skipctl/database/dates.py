"""When issues were filed and retired: by `opened`, and by the database's git log."""

import contextlib
import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skipctl.database import layout
from skipctl.database.compiled import Catalog
from skipctl.database.repository import cut_off_commits, open_repository, path_in
from skipctl.rules.rules import Issue
from skipctl.support import limits
from skipctl.support.commits import GitError, blob_sizes, git, read_blobs
from skipctl.support.errors import SkipctlError


class Retired(NamedTuple):
    id: str
    title: str
    date: datetime.date


@dataclass
class Dates:
    filed: dict[Issue, datetime.date] = field(default_factory=dict)
    retired: list[Retired] = field(default_factory=list)
    """The newest first."""

    def age(self, issue: Issue) -> int | None:
        if issue not in self.filed:
            return None
        return max((datetime.date.today() - self.filed[issue]).days, 0)


class _Event(NamedTuple):
    date: datetime.date
    old: str | None
    new: str | None
    old_blob: str


def read_dates(catalog: Catalog, retired_since: datetime.date = datetime.date.max) -> Dates:
    dates = Dates()
    for database in catalog.databases:
        added: dict[str, datetime.date] = {}
        with contextlib.suppress(SkipctlError):  # no git, no repository, or no commit yet
            added, retired = _from_git(database.folder, retired_since)
            dates.retired += retired
        for issue in database.ruleset.issues:
            if issue.opened:
                dates.filed[issue] = datetime.date.fromisoformat(issue.opened)
            elif issue.id in added:
                dates.filed[issue] = added[issue.id]
    dates.retired.sort(key=lambda entry: entry.date, reverse=True)
    return dates


def _from_git(folder: Path, since: datetime.date) -> tuple[dict[str, datetime.date], list[Retired]]:
    added: dict[str, datetime.date] = {}
    deleted: dict[str, _Event] = {}
    with open_repository(folder, "An issue's age") as root:
        for event in _events(root, path_in(root, folder)):
            date = event.date
            if event.old and event.new:  # a renamed issue keeps its age
                if not (earlier := added.pop(layout.issue_id(event.old), None)):
                    continue
                date = earlier
            if event.new:
                added[layout.issue_id(event.new)] = date
                deleted.pop(event.new, None)
            elif event.old and date >= since:
                deleted[event.old] = event
    contents = {}
    with contextlib.suppress(GitError):  # a partial clone cannot fetch them
        blobs = {event.old_blob for event in deleted.values()}
        contents = read_blobs(root, blob_sizes(root, blobs, limits.YAML_FILE_BYTES))
    retired = [
        Retired(layout.issue_id(name), _title(folder, name, contents.get(e.old_blob, b"")), e.date)
        for name, e in deleted.items()
    ]
    return added, retired


def _events(root: Path, folder: str) -> Iterator[_Event]:
    """Yield the issues that were added, deleted and renamed, the oldest first."""
    prefix = "" if folder == "." else f"{folder}/"
    # The first commit of a shallow clone only seems to add every file.
    cut_off = cut_off_commits(root)
    # Issues are so alike that only an unchanged file is surely the same one.
    log = git(
        root,
        "log",
        *("--first-parent", "-m", "--root", "--reverse", "--raw", "-z", "--no-abbrev"),
        *("--find-renames=100%", "--diff-filter=ADR", "--no-show-signature", "--no-color"),
        *("--format=%H %cs", "--", prefix or "."),
    )
    fields = iter(log.split("\0"))
    commit = day = ""
    for words in filter(None, map(str.split, fields)):
        if not words[0].startswith(":"):
            commit, day = words
            continue
        status = words[4][0]
        old = "" if status == "A" else next(fields)[len(prefix) :]
        new = "" if status == "D" else next(fields)[len(prefix) :]
        names = [name if _is_issue(name) else None for name in (old, new)]
        if any(names) and commit not in cut_off:
            yield _Event(datetime.date.fromisoformat(day), names[0], names[1], words[2])


def _is_issue(name: str) -> bool:
    return bool(name) and layout.is_database_file(name) and not layout.is_config(name)


def _title(folder: Path, name: str, content: bytes) -> str:
    """Read without validating: an old file may use words that have since gone."""
    from skipctl.database.loading import read_document

    with contextlib.suppress(SkipctlError, ValueError, AttributeError):
        return str(read_document(folder, name, content).root.plain().get("title") or "")
    return ""
