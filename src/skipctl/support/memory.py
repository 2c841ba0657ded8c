"""Keep the cycle collector out of loops that allocate much and free nothing."""

import contextlib
import gc
from collections.abc import Iterator

_POSTPONED = 1_000_000


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """One full pass over 180,000 test items takes longer than deciding all of them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def full_passes_postponed() -> Iterator[None]:
    """Young garbage is still freed. Only the passes over all that has survived it wait."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _POSTPONED)
    try:
        yield
    finally:
        young, middle, now = gc.get_threshold()
        if now == _POSTPONED:  # otherwise the code inside chose its own
            gc.set_threshold(young, middle, old)
