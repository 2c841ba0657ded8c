"""The database as it was at the merge base."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from skipctl.database.loading import Database, inspect_database
from skipctl.database.repository import files_at, open_repository, path_in
from skipctl.support.errors import SkipctlError

if TYPE_CHECKING:
    from git import Repo

_DEEPEN = "fetch the history: `git fetch --unshallow`, or `fetch-depth: 0` for actions/checkout"


def _commit(repository: Repo, name: str) -> str:
    found = repository.git.rev_parse(
        "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", with_exceptions=False
    )
    return str(found)


def database_at_base(folder: Path, reference: str) -> Database:
    with open_repository(folder, "--base") as repository:
        is_shallow = repository.git.rev_parse("--is-shallow-repository") == "true"
        commit = _commit(repository, reference) or _commit(repository, f"origin/{reference}")
        if not commit:
            remedy = (
                f"this clone is shallow, so {_DEEPEN}"
                if is_shallow
                else "check the name, or `git fetch` it"
            )
            raise SkipctlError(f"git does not know {reference!r}; {remedy}")
        shared = repository.git.merge_base(commit, "HEAD", with_exceptions=False)
        if not shared:
            remedy = (
                f"this clone is shallow, so {_DEEPEN}"
                if is_shallow
                else "name the branch that this one started from"
            )
            raise SkipctlError(f"{reference!r} and HEAD have no common commit; {remedy}")
        return inspect_database(
            folder, files_at(repository.commit(shared), path_in(repository, folder))
        )
