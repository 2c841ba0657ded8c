"""A known-issue manager for test suites that run on many GPUs.

The public Python API is the names in ``__all__``. Every submodule is internal: programs use the
command line and its JSON.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from skipctl.errors import SkipctlError

if TYPE_CHECKING:
    from skipctl.machine.gpu import Gpu

__version__ = "0.1.0"
__all__ = ["Gpu", "SkipctlError", "__version__"]


def __getattr__(name: str) -> object:
    # Every pytest start imports this package, so nothing is loaded before it is asked for.
    if name == "Gpu":
        from skipctl.machine.gpu import Gpu

        return Gpu
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
