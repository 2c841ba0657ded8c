"""Atomic writes: a reader sees the old file or the new one, never a part."""

import contextlib
import functools
import os
import stat
from pathlib import Path

from skipctl.support.errors import SkipctlError
from skipctl.support.staging import remove_abandoned, staged_name

# A run writes thousands of files into one folder, which is listed only for the first.
_tidy_once = functools.cache(remove_abandoned)


def unwritable(path: Path, error: OSError) -> SkipctlError:
    return SkipctlError(
        f"cannot write this file: {error.strerror or error}; nothing was changed", path
    )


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
        staged.unlink(missing_ok=True)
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
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None


def check_writable(path: Path) -> None:
    """Fail now, rather than after the long run whose result goes there."""
    if path.is_dir():
        raise SkipctlError("this is a folder; give a file name", path)
    if path.exists() and not path.is_file():
        return
    try:
        stage(path.resolve(), b"").unlink()
    except OSError as error:
        raise unwritable(path, error) from None
