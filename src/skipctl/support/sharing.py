"""Files that another program holds open. Windows lets nobody replace or remove those.

A virus scanner, an indexer or a reader lets go within moments, so each step is tried for a while.
"""

import contextlib
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import sleep
from typing import TypeVar

T = TypeVar("T")
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.6)


def patiently(step: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return step()
        except PermissionError:
            sleep(pause)
    return step()


def replace(source: Path, target: Path) -> None:
    patiently(lambda: source.replace(target))


def remove(path: Path) -> None:
    patiently(lambda: path.unlink(missing_ok=True))


def discard(path: Path) -> None:
    """Remove a temporary file if that can be done."""
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IREAD | stat.S_IWRITE)  # Windows removes no read-only file
        remove(path)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. What cannot be removed from it stops no command."""
    folder = tempfile.mkdtemp(prefix="skipctl-")
    try:
        yield Path(folder)
    finally:
        with contextlib.suppress(OSError):
            patiently(lambda: shutil.rmtree(folder))
        shutil.rmtree(folder, ignore_errors=True)
