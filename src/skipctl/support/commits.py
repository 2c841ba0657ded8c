"""Ask git, where there is one, about the checkout."""

import os
import subprocess
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


def git_output(
    folder: Path,
    *arguments: str,
    lines: Iterable[str] = (),
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    may_fail: bool = False,
) -> bytes:
    """Run git. A user's word goes into `lines`, or after `--` or `--end-of-options`."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            env={**os.environ, "GIT_LITERAL_PATHSPECS": "1", **(env or {})},
            input=stdin + b"".join(os.fsencode(line) + b"\n" for line in lines),
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"git cannot be started ({error.strerror})") from None
    if done.returncode and not may_fail:
        stderr = done.stderr.decode(errors="replace").strip()
        cause = stderr.partition("\n")[0]
        raise GitError(f"git {arguments[0]} failed: {cause}", stderr)
    return done.stdout


def git(
    folder: Path,
    *arguments: str,
    lines: Iterable[str] = (),
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    may_fail: bool = False,
) -> str:
    output = git_output(folder, *arguments, lines=lines, stdin=stdin, env=env, may_fail=may_fail)
    return os.fsdecode(output)


def current_commit(folder: Path) -> str | None:
    try:
        return git(folder, "rev-parse", "HEAD").strip()
    except GitError:
        return None


def blob_sizes(root: Path, blobs: Collection[str], limit: int) -> dict[str, int]:
    """Leave out the blobs that are larger than the limit, and those that the clone lacks."""
    if not blobs:
        return {}
    answers = git(root, "cat-file", "--batch-check=%(objectname) %(objectsize)", lines=blobs)
    pairs = map(str.split, answers.splitlines())
    return {blob: int(size) for blob, size in pairs if size != "missing" and int(size) <= limit}


def read_blobs(root: Path, blobs: Collection[str]) -> dict[str, bytes]:
    """Read any number of blobs with one process. Leave out those that the clone lacks."""
    output = git_output(root, "cat-file", "--batch", lines=blobs) if blobs else b""
    contents, start = {}, 0
    while start < len(output):
        end = output.index(b"\n", start)
        blob, *_, size = output[start:end].decode().split()
        start = end + 1
        if size != "missing":
            contents[blob] = output[start : start + int(size)]
            start += int(size) + 1
    return contents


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
