"""Staged files. Each is named after its writer, so that a killed writer's can be removed."""

import contextlib
import hashlib
import os
import platform
import re
import time
from pathlib import Path

# The first release did not name the writer.
_NAME = re.compile(r"\.skipctl-(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,10})-)?[0-9a-f]{12}\.tmp")
_LONGEST_WRITE_SECONDS = 600


def _host() -> str:
    """Name the place where a process id has a meaning. Containers may share a host name."""
    place = platform.node()
    with contextlib.suppress(OSError):
        place += os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:8]


def staged_name() -> str:
    return f".skipctl-{_host()}-{os.getpid()}-{os.urandom(6).hex()}.tmp"


def _is_running(pid: int, written: float) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        is_another = process.create_time() > written + _LONGEST_WRITE_SECONDS  # ids are reused
        return not is_another and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return True


def _is_abandoned(path: Path, name: re.Match[str]) -> bool:
    if not name["host"]:
        return True
    written = path.lstat().st_mtime
    if name["host"] == _host():
        return not _is_running(int(name["pid"]), written)
    return time.time() - written > _LONGEST_WRITE_SECONDS  # another host's processes are unseen


def remove_abandoned(folder: Path) -> None:
    """Remove what killed writers left in a folder. What cannot be removed stops no command."""
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for name in filter(None, map(_NAME.fullmatch, names)):
        path = folder / name[0]
        with contextlib.suppress(OSError, OverflowError):
            if _is_abandoned(path, name):
                path.unlink()
