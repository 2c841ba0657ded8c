"""The git repository around a database, through GitPython."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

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
