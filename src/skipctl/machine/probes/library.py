"""Load a vendor's shared library."""

from __future__ import annotations

import ctypes
import sys
from typing import Any


def load_library(posix_name: str, windows_name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(windows_name if sys.platform == "win32" else posix_name)
    except OSError:
        return None


def call(function: Any, *arguments: Any) -> int:
    """Call a function that returns an unsigned status, 0 for success."""
    function.restype = ctypes.c_uint32
    return int(function(*arguments))
