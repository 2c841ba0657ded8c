import ctypes
import shutil
import sys
import time

import psutil
import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, links or sh")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
IS_WINE = sys.platform == "win32" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_in(project):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(project.root)]
