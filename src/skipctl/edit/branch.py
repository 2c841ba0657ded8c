"""Commit edits on a new branch, leaving the work tree, the index and HEAD as they are."""

from pathlib import Path

from skipctl.database.repository import list_files, open_repository, path_in
from skipctl.edit.changes import Changes
from skipctl.support.commits import current_commit, git
from skipctl.support.errors import SkipctlError
from skipctl.support.sharing import scratch_folder

_EXECUTABLE = "100755"


def commit_on_branch(changes: Changes, branch: str, message: str) -> Path:
    """Return the repository's git folder."""
    folder = changes.database.folder
    with open_repository(folder, "--branch") as root, scratch_folder() as scratch:
        contents = {path_in(root, folder / name): new for name, new in changes.contents.items()}
        _check_ready(root, branch, list(contents))
        index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        git(root, "read-tree", "HEAD", env=index)
        for path, content in contents.items():
            if content is None:
                git(root, "update-index", "--force-remove", "--", path, env=index)
                continue
            blob = git(root, "hash-object", "-w", f"--path={path}", "--stdin", stdin=content)
            is_executable = any(file.mode == _EXECUTABLE for file in list_files(root, "HEAD", path))
            entry = f"{_EXECUTABLE if is_executable else '100644'},{blob.strip()},{path}"
            git(root, "update-index", "--add", "--cacheinfo", entry, env=index)
        tree = git(root, "write-tree", env=index).strip()
        commit = git(root, "commit-tree", tree, "-p", "HEAD", stdin=message.encode()).strip()
        git(root, "branch", "--", branch, commit)
        return root / git(root, "rev-parse", "--git-dir").removesuffix("\n")


def _check_ready(root: Path, branch: str, paths: list[str]) -> None:
    name = f"refs/heads/{branch}"
    normalized = git(root, "check-ref-format", "--normalize", name, may_fail=True)
    if normalized != f"{name}\n" or branch.startswith("-"):
        raise SkipctlError(f"{branch!r} is not a valid branch name")
    if git(root, "show-ref", "--verify", name, may_fail=True):
        raise SkipctlError(f"the branch {branch!r} exists; choose another name, or delete it")
    if not current_commit(root):
        raise SkipctlError("the repository has no commit yet; commit the database first")
    changed = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if dirty := sorted({entry[3:] for entry in changed.split("\0")}.intersection(paths)):
        raise SkipctlError(
            f"{dirty[0]} has uncommitted changes, which the branch would include; commit or stash "
            "them, or use --apply"
        )
