"""The merge base: its database and inventory, and how the files have changed since."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skipctl.database.inventory import Inventory, read_inventory
from skipctl.database.loading import Database, inspect_database
from skipctl.database.repository import cut_off_commits, files_at, open_repository, path_in
from skipctl.support import limits
from skipctl.support.commits import blob_sizes, git, read_blobs
from skipctl.support.errors import SkipctlError
from skipctl.support.sharing import scratch_folder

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
    def __init__(self, root: Path, reference: str) -> None:
        self.root = root
        self._commit = _merge_base(root, reference)
        self._contents: dict[tuple[str, int], bytes] = {}

    def database(self, folder: Path, like: Database | None = None) -> Database:
        files = files_at(self.root, self._commit, path_in(self.root, folder))
        return inspect_database(folder, files, like)

    def inventory(self, path: Path, database: Database) -> Inventory:
        """Return nothing unless the inventory is committed, and has changed."""
        name = path_in(self.root, path)
        if not any(file.old == name for file in self.changed_files):
            return {}
        with scratch_folder() as folder:
            copy = Path(folder, path.name)
            copy.write_bytes(self.read(name, limits.INVENTORY_BYTES))
            try:
                return read_inventory(copy, database.catalog.base)
            except SkipctlError:  # the change may be what repairs it
                return {}

    @cached_property
    def changed_files(self) -> list[ChangedFile]:
        return list(self._old_blobs)

    @cached_property
    def _old_blobs(self) -> dict[ChangedFile, str]:
        options = "--raw", "--no-abbrev", "-z", "--find-renames", "--ignore-submodules"
        fields = iter(git(self.root, "diff", *options, self._commit, "--").split("\0"))
        blobs = {}
        for _, _, blob, _, status in map(str.split, filter(None, fields)):
            path = next(fields)
            if status.startswith("R"):
                blobs[ChangedFile(path, next(fields), status != "R100")] = blob
            else:
                old, new = None if status == "A" else path, None if status == "D" else path
                blobs[ChangedFile(old, new, is_edited=True)] = blob
        return blobs

    def read(self, path: str, limit: int) -> bytes:
        """Return a changed file as it was, or nothing if it is too large."""
        if (path, limit) not in self._contents:
            # Python files are asked for one after another, and a process for each would be slow.
            wanted = {
                file.old: blob
                for file, blob in self._old_blobs.items()
                if file.old and (file.old == path or (_is_python(path) and _is_python(file.old)))
            }
            found = read_blobs(self.root, blob_sizes(self.root, set(wanted.values()), limit))
            self._contents |= {(name, limit): found.get(blob, b"") for name, blob in wanted.items()}
        return self._contents[path, limit]

    def files_defining(self, names: Collection[str]) -> list[str]:
        """Return the work tree's Python files that may define one of the functions or classes."""
        found = git(
            self.root,
            *("grep", "-l", "-z", "-w", "-F", "--untracked", "-f", "-", "--", "*.py"),
            stdin="\n".join(names).encode(),
            env={"GIT_LITERAL_PATHSPECS": "0"},
            may_fail=True,
        )
        return list(filter(None, found.split("\0")))


def _is_python(path: str) -> bool:
    return path.endswith(".py")


@contextmanager
def open_base(folder: Path, reference: str) -> Iterator[Base]:
    with open_repository(folder, "--base") as root:
        yield Base(root, reference)


def _merge_base(root: Path, reference: str) -> str:
    def find_commit(name: str) -> str:
        options = "--verify", "--quiet", "--end-of-options"
        return git(root, "rev-parse", *options, f"{name}^{{commit}}", may_fail=True).strip()

    commit = find_commit(reference) or find_commit(f"origin/{reference}")
    if not commit:
        remedy = _DEEPEN if cut_off_commits(root) else "check the name, or `git fetch` it"
        raise SkipctlError(f"git does not know {reference!r}; {remedy}")
    merge_base = git(root, "merge-base", "--", commit, "HEAD", may_fail=True).strip()
    if not merge_base:
        remedy = _DEEPEN if cut_off_commits(root) else "name the branch that this one started from"
        raise SkipctlError(f"{reference!r} and HEAD have no common commit; {remedy}")
    return merge_base
