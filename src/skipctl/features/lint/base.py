"""The database as it was at the merge base."""

from pathlib import Path

from skipctl.database.loading import Database, inspect_database
from skipctl.database.repository import files_at, open_repository, path_in
from skipctl.support.errors import SkipctlError

_DEEPEN = (
    "this clone is shallow, so fetch the history: `git fetch --unshallow`, "
    "or `fetch-depth: 0` for actions/checkout"
)


def database_at_base(folder: Path, reference: str) -> Database:
    with open_repository(folder, "--base") as repository:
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
        files = files_at(repository.commit(merge_base), path_in(repository, folder))
        return inspect_database(folder, files)
