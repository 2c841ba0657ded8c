"""Atomic writes: a reader sees the old file or the new one, never a part."""

import contextlib
import functools
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skipctl.support import sharing
from skipctl.support.errors import SkipctlError, display_path
from skipctl.support.staging import remove_abandoned, staged_name

# A run writes thousands of files into one folder, which is listed only for the first.
_tidy_once = functools.cache(remove_abandoned)


class UnwritableError(SkipctlError):
    def __init__(self, path: Path, error: OSError, content: bytes = b"") -> None:
        self.cause = cause_of_failure(error)
        super().__init__(f"cannot write this file: {self.cause}; nothing was changed", path)
        self.path = path
        self.content = content


def cause_of_failure(error: OSError) -> str:
    cause = error.strerror or str(error)
    if isinstance(error, PermissionError):
        return f"{cause} (it is read-only, or another program has it open)"
    return cause


def unwritable(path: Path, error: OSError) -> SkipctlError:
    return UnwritableError(path, error)


def stage(path: Path, content: bytes) -> Path:
    """Write the content to a hidden file beside `path`, ready to be renamed over it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _tidy_once(path.parent)
    staged = path.with_name(staged_name())
    try:
        with open(staged, "xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(FileNotFoundError):
            staged.chmod(stat.S_IMODE(path.stat().st_mode))
    except BaseException:
        sharing.discard(staged)
        raise
    return staged


def write_atomically(path: Path, content: bytes | str) -> None:
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or a device must not be replaced
            return
        target = path.resolve()
        staged = stage(target, data)
        try:
            sharing.replace(staged, target)
        finally:
            sharing.discard(staged)
    except OSError as error:
        raise UnwritableError(path, error, data) from None


@contextlib.contextmanager
def never_lost() -> Iterator[None]:
    """For the result of a long run: if its file cannot be written, save it under another name."""
    try:
        yield
    except UnwritableError as error:
        path = error.path
        name = f"{path.stem}-saved-{os.urandom(3).hex()}{path.suffix}"
        beside = [path.with_name(name)] if path.is_file() or not path.exists() else []
        for other in (*beside, Path(tempfile.gettempdir(), name)):
            with contextlib.suppress(UnwritableError):
                write_atomically(other, error.content)
                problem = f"cannot write this file: {error.cause}"
                saved = f"the results are saved as {display_path(other)} instead"
                raise SkipctlError(f"{problem}; {saved}", path) from None
        raise


def check_writable(path: Path) -> None:
    """Fail now, rather than after the long run whose result goes there."""
    if path.is_dir():
        raise SkipctlError("this is a folder; give a file name", path)
    if path.exists() and not path.is_file():
        return
    try:
        sharing.discard(stage(path.resolve(), b""))
    except OSError as error:
        raise unwritable(path, error) from None
