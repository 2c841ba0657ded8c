"""The git repository around a database, through GitPython."""

from __future__ import annotations

import contextlib
import datetime
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skipctl.database import layout
from skipctl.support import limits
from skipctl.support.errors import SkipctlError
from skipctl.support.reading import too_large

if TYPE_CHECKING:
    from git import Commit, Repo

_SYMBOLIC_LINK = "120000"


@contextlib.contextmanager
def open_repository(folder: Path, purpose: str) -> Iterator[Repo]:
    try:
        import git  # fails where there is no git program
    except ImportError:
        raise SkipctlError(f"{purpose} needs git; install it and put it on PATH") from None
    start = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        with git.Repo(start, search_parent_directories=True) as repository:
            yield repository
    except (git.InvalidGitRepositoryError, git.NoSuchPathError):
        raise SkipctlError(
            f"{purpose} needs a git repository, and this is in none", folder
        ) from None
    except git.GitCommandError as error:
        message = str(error.stderr).strip().removeprefix("stderr: ").strip("'")
        raise SkipctlError(f"git failed: {message}") from None


def path_in(repository: Repo, folder: Path) -> str:
    relative = os.path.relpath(folder.resolve(), Path(str(repository.working_tree_dir)).resolve())
    return Path(relative).as_posix()


def files_at(
    commit: Commit, folder: str, blobs: dict[str, bytes] | None = None
) -> dict[str, bytes]:
    """Read a database from a commit, without touching the work tree. Absent, it is empty."""
    prefix = "" if folder == "." else f"{folder}/"
    listing = commit.repo.git.ls_tree(
        "-r", "-z", "-l", "--full-tree", commit.hexsha, "--", prefix or "."
    )
    files = {}
    blobs = {} if blobs is None else blobs  # shared between commits, it saves reading again
    for entry in filter(None, listing.split("\0")):
        details, _, path = entry.partition("\t")
        mode, kind, sha, size = details.split()
        name = path[len(prefix) :]
        if kind != "blob" or mode == _SYMBOLIC_LINK or not layout.is_database_file(name):
            continue
        if int(size) > limits.YAML_FILE_BYTES:
            raise too_large(path, limits.YAML_FILE_BYTES)
        if sha not in blobs:
            blobs[sha] = commit.repo.git.get_object_data(sha)[3]
        files[name] = blobs[sha]
    return files


class FileChange(NamedTuple):
    commit: str
    date: datetime.date
    name: str
    """The file's path inside the database."""
    old_blob: str
    new_blob: str | None
    """None if the file was deleted."""


def changed_files(repository: Repo, folder: str, most_commits: int) -> Iterator[FileChange]:
    """Yield the edits and deletions of a database's files, the newest first, from one git call."""
    prefix = "" if folder == "." else f"{folder}/"
    # A branch's change counts from its merge. The other flags undo a user's settings.
    log = repository.git.log(
        *("--first-parent", "-m", "--raw", "-z", "--no-abbrev", "--diff-filter=DM"),
        *("--no-renames", "--no-show-signature", "--no-color", "--format=%H %ct"),
        *(f"--max-count={most_commits}", "--", f":(top,literal){prefix}"),
    )
    fields = iter(log.split("\0"))
    commit, seconds = "", "0"
    for words in filter(None, map(str.split, fields)):
        if not words[0].startswith(":"):
            commit, seconds = words
            continue
        mode, _, old, new, status = words
        name = next(fields)[len(prefix) :]
        if mode.startswith(":100") and layout.is_database_file(name):
            date = datetime.datetime.fromtimestamp(int(seconds), datetime.timezone.utc).date()
            yield FileChange(commit, date, name, old, None if status == "D" else new)
