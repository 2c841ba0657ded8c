"""Commit edits on a new branch, leaving the work tree, the index and HEAD as they are."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from skipctl.database.repository import open_repository, path_in
from skipctl.edit.changes import Changes
from skipctl.support.errors import SkipctlError

if TYPE_CHECKING:
    from git import Repo


def commit_on_branch(changes: Changes, branch: str, message: str) -> Path:
    """Return the repository's git folder."""
    folder = changes.database.folder
    with open_repository(folder, "--branch") as repository:
        paths = {name: path_in(repository, folder / name) for name in changes.contents}
        _check_ready(repository, branch, list(paths.values()))
        git = repository.git
        with (
            tempfile.TemporaryDirectory() as scratch,
            git.custom_environment(GIT_INDEX_FILE=f"{scratch}/index"),
        ):
            git.read_tree("HEAD")
            for name, content in changes.contents.items():
                path = paths[name]
                if content is None:
                    git.update_index("--force-remove", "--", path)
                    continue
                Path(scratch, "content").write_bytes(content)
                blob = git.hash_object("-w", f"--path={path}", f"{scratch}/content")
                is_executable = git.ls_tree("HEAD", "--", path).startswith("100755")
                mode = "100755" if is_executable else "100644"
                git.update_index("--add", "--cacheinfo", f"{mode},{blob},{path}")
            Path(scratch, "message").write_bytes(message.encode())
            commit = git.commit_tree(git.write_tree(), "-p", "HEAD", "-F", f"{scratch}/message")
        git.branch("--", branch, commit)
        return Path(repository.git_dir)


def _check_ready(repository: Repo, branch: str, paths: list[str]) -> None:
    status, _, _ = repository.git.check_ref_format(
        f"refs/heads/{branch}", with_extended_output=True, with_exceptions=False
    )
    if status or branch.startswith("-"):
        raise SkipctlError(f"{branch!r} is not a valid branch name")
    if branch in [head.name for head in repository.heads]:
        raise SkipctlError(f"the branch {branch!r} exists; choose another name, or delete it")
    if not repository.head.is_valid():
        raise SkipctlError("the repository has no commit yet; commit the database first")
    changed = repository.git.status("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if dirty := sorted({entry[3:] for entry in changed.split("\0")}.intersection(paths)):
        raise SkipctlError(
            f"{dirty[0]} has uncommitted changes, which the branch would include; commit or stash "
            "them, or use --apply"
        )
