"""The merge base: its database and inventory, and how the files have changed since."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skipctl.database.inventory import Inventory, read_inventory
from skipctl.database.loading import Database, inspect_database
from skipctl.database.repository import files_at, open_repository, path_in
from skipctl.support import limits
from skipctl.support.errors import SkipctlError

if TYPE_CHECKING:
    from git import Repo

_DEEPEN = (
    "this clone is shallow, so fetch the history: `git fetch --unshallow`, "
    "or `fetch-depth: 0` for actions/checkout"
)


class ChangedFile(NamedTuple):
    """Paths are from the repository's root."""

    old: str | None
    new: str | None
    is_edited: bool


class Base:
    def __init__(self, repository: Repo, reference: str) -> None:
        self._repository = repository
        self._commit = _merge_base(repository, reference)
        self.root = Path(str(repository.working_tree_dir)).resolve()

    def database(self, folder: Path) -> Database:
        commit = self._repository.commit(self._commit)
        return inspect_database(folder, files_at(commit, path_in(self._repository, folder)))

    def inventory(self, path: Path, database: Database) -> Inventory:
        """Return nothing unless the inventory is committed, and has changed."""
        name = path_in(self._repository, path)
        if not any(file.old == name for file in self.changed_files):
            return {}
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, path.name)
            copy.write_bytes(self.read(name, limits.INVENTORY_BYTES))
            try:
                return read_inventory(copy, database.catalog.base)
            except SkipctlError:  # the change may be what repairs it
                return {}

    @cached_property
    def changed_files(self) -> list[ChangedFile]:
        options = "--name-status", "-z", "--find-renames", "--ignore-submodules"
        fields = iter(self._repository.git.diff(*options, self._commit, "--").split("\0"))
        files = []
        for status in filter(None, fields):
            path = next(fields)
            if status.startswith("R"):
                files.append(ChangedFile(path, next(fields), status != "R100"))
            else:
                old, new = None if status == "A" else path, None if status == "D" else path
                files.append(ChangedFile(old, new, is_edited=True))
        return files

    def read(self, path: str, limit: int) -> bytes:
        """Return nothing for a file that is too large."""
        blob = self._repository.commit(self._commit).tree / path
        return bytes(blob.data_stream.read()) if blob.size <= limit else b""

    def files_defining(self, names: Collection[str]) -> list[str]:
        """Return the work tree's Python files that may define one of the functions or classes."""
        git = self._repository.git
        options = "-l", "-z", "-w", "-F", "--untracked"
        with tempfile.TemporaryDirectory() as folder:
            patterns = Path(folder, "names")
            patterns.write_text("\n".join(names), encoding="utf-8")
            found = git.grep(*options, "-f", str(patterns), "--", "*.py", with_exceptions=False)
        return list(filter(None, found.split("\0")))


@contextmanager
def open_base(folder: Path, reference: str) -> Iterator[Base]:
    with open_repository(folder, "--base") as repository:
        yield Base(repository, reference)


def _merge_base(repository: Repo, reference: str) -> str:
    git = repository.git

    def find_commit(name: str) -> str:
        options = "--verify", "--quiet", "--end-of-options"
        return str(git.rev_parse(*options, f"{name}^{{commit}}", with_exceptions=False))

    is_shallow = git.rev_parse("--is-shallow-repository") == "true"
    commit = find_commit(reference) or find_commit(f"origin/{reference}")
    if not commit:
        remedy = _DEEPEN if is_shallow else "check the name, or `git fetch` it"
        raise SkipctlError(f"git does not know {reference!r}; {remedy}")
    merge_base = git.merge_base(commit, "HEAD", with_exceptions=False)
    if not merge_base:
        remedy = _DEEPEN if is_shallow else "name the branch that this one started from"
        raise SkipctlError(f"{reference!r} and HEAD have no common commit; {remedy}")
    return str(merge_base)
