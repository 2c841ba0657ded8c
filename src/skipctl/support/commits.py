"""Ask git, where there is one, about the checkout."""

import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from skipctl.support.errors import SkipctlError

# What each path holds, as git's id of it. None stands for a deleted file.
Contents = dict[str, str | None]

# Runs leave logs and results of any name behind, so a new file counts only if it looks like code.
_CODE_SUFFIXES = {
    *(".py", ".pyx", ".pxd", ".pth", ".ini", ".cfg", ".toml", ".sh", ".cmake", ".rs"),
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh", ".cl", ".hip", ".sycl", ".mlir"),
}
_PROSE_SUFFIXES = {".md", ".rst", ".log"}


class GitError(SkipctlError):
    pass


def git_output(folder: Path, *arguments: str, lines: Sequence[str] = ()) -> bytes:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "--literal-pathspecs", *arguments],
            cwd=folder,
            input=b"".join(os.fsencode(line) + b"\n" for line in lines),
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"git cannot be started ({error.strerror})") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise GitError(f"git {arguments[0]} failed: {cause}")
    return done.stdout


def git(folder: Path, *arguments: str, lines: Sequence[str] = ()) -> str:
    return os.fsdecode(git_output(folder, *arguments, lines=lines))


def current_commit(folder: Path) -> str | None:
    try:
        return git(folder, "rev-parse", "HEAD").strip()
    except GitError:
        return None


def work_tree_contents(root: Path, paths: Sequence[str]) -> Contents:
    contents: Contents = dict.fromkeys(paths)
    if files := [path for path in paths if os.path.isfile(root / path)]:
        names = [f"./{path}" for path in files]  # git unquotes a line that starts with a quote
        ids = git(root, "hash-object", "--stdin-paths", lines=names).split()
        contents.update(zip(files, ids, strict=True))
    for path in paths:
        if os.path.exists(root / path / ".git"):
            contents[path] = current_commit(root / path)
    return contents


def committed_contents(root: Path, commit: str, paths: Sequence[str]) -> Contents:
    names = [f"{commit}:{path}" for path in paths]
    answers = git(root, "cat-file", "--batch-check=%(objectname)", lines=names).split("\n")
    found = zip(paths, answers, strict=False)
    return {path: None if answer.endswith(" missing") else answer for path, answer in found}


def uncommitted_code(root: Path, is_ours: Callable[[Path], bool]) -> Contents:
    """Return the code that differs from HEAD. `is_ours` picks out skipctl's own files."""
    changed = git(root, "diff", "--name-only", "--no-renames", "-z", "HEAD", "--").split("\0")
    new = git(root, "ls-files", "--others", "--exclude-standard", "-z").split("\0")
    environments = tuple(p.removesuffix("pyvenv.cfg") for p in new if p.endswith("/pyvenv.cfg"))
    paths = [path for path in changed if path and Path(path).suffix not in _PROSE_SUFFIXES]
    paths += [p for p in new if Path(p).suffix in _CODE_SUFFIXES and not p.startswith(environments)]
    paths = sorted({path for path in paths if "\n" not in path and not is_ours(root / path)})
    contents = work_tree_contents(root, paths)
    for path in paths:
        if (root / path / ".git").exists():
            inner = uncommitted_code(root / path, is_ours)
            contents.update({f"{path}/{name}": content for name, content in inner.items()})
    return contents
