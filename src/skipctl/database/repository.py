"""The git repository around a database."""

import contextlib
import datetime
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skipctl.database import layout
from skipctl.support import limits
from skipctl.support.commits import GitError, git, read_blobs
from skipctl.support.errors import SkipctlError
from skipctl.support.reading import too_large

_SYMBOLIC_LINK = "120000"


@contextlib.contextmanager
def open_repository(folder: Path, purpose: str) -> Iterator[Path]:
    """Yield the work tree's root. If git fails meanwhile, the error has all of its advice."""
    if not shutil.which("git"):
        raise SkipctlError(f"{purpose} needs git; install it and put it on PATH")
    # A hook may have GIT_DIR set, and git then takes the folder that it starts in for the root.
    inner = folder.resolve()
    start = next((path for path in (inner, *inner.parents) if (path / ".git").exists()), None)
    if start is None:
        raise SkipctlError(f"{purpose} needs a git repository, and this is in none", folder)
    try:
        yield (start / git(start, "rev-parse", "--show-cdup").strip()).resolve()
    except GitError as error:
        raise SkipctlError(f"git failed: {error.stderr or error}") from None


def path_in(root: Path, folder: Path) -> str:
    return Path(os.path.relpath(folder.resolve(), root)).as_posix()


def cut_off_commits(root: Path) -> list[str]:
    """Return the commits whose parents a shallow clone lacks."""
    shallow = root / git(root, "rev-parse", "--git-path", "shallow").removesuffix("\n")
    return shallow.read_text(encoding="ascii").split() if shallow.exists() else []


class TreeFile(NamedTuple):
    path: str
    mode: str
    blob: str
    size: int


def list_files(root: Path, commit: str, path: str) -> Iterator[TreeFile]:
    """Yield the file at that path, or those below it."""
    listing = git(root, "ls-tree", "-r", "-z", "-l", "--full-tree", commit, "--", path)
    for entry in filter(None, listing.split("\0")):
        details, _, name = entry.partition("\t")
        mode, kind, blob, size = details.split()
        if kind == "blob":
            if not size.isdecimal():
                raise SkipctlError(f"this clone lacks {name} of {commit[:12]}; `git fetch` it")
            yield TreeFile(name, mode, blob, int(size))


def files_at(root: Path, commit: str, folder: str) -> dict[str, bytes]:
    """Read a database from a commit, without touching the work tree. Absent, it is empty."""
    prefix = "" if folder == "." else f"{folder}/"
    blobs = {}
    for file in list_files(root, commit, prefix or "."):
        name = file.path[len(prefix) :]
        if file.mode == _SYMBOLIC_LINK or not layout.is_database_file(name):
            continue
        if file.size > limits.YAML_FILE_BYTES:
            raise too_large(file.path, limits.YAML_FILE_BYTES)
        blobs[name] = file.blob
    contents = read_blobs(root, set(blobs.values()))
    return {name: contents[blob] for name, blob in blobs.items()}


class FileChange(NamedTuple):
    commit: str
    date: datetime.date
    name: str
    """The file's path inside the database."""
    old_blob: str
    new_blob: str | None
    """None if the file was deleted."""


def changed_files(root: Path, folder: str, most_commits: int) -> Iterator[FileChange]:
    """Yield the edits and deletions of a database's files, the newest first, from one git call."""
    prefix = "" if folder == "." else f"{folder}/"
    # A branch's change counts from its merge. The other flags undo a user's settings.
    log = git(
        root,
        "log",
        *("--first-parent", "-m", "--raw", "-z", "--no-abbrev", "--diff-filter=DM"),
        *("--no-renames", "--no-show-signature", "--no-color", "--format=%H %ct"),
        *(f"--max-count={most_commits}", "--", prefix or "."),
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
