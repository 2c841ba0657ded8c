"""Arithmetic on all tests of a run at once. Each test is one byte of one large integer.

Ninety nights of 180,000 tests on eight machines are too many outcomes for a loop in Python.
"""

import re
from collections import Counter
from collections.abc import Iterable

from skipctl.history.blocks import CODES
from skipctl.model.outcome import Status

_RUNS_BEFORE_A_BYTE_OVERFLOWS = 127
_AS_BIT = bytes(1 << code if 0 < code < 8 else 0 for code in range(256))
_HIGHEST_BIT = bytes(max(value.bit_length() - 1, 0) for value in range(256))


def _table(statuses: Iterable[Status]) -> bytes:
    codes = {CODES[status] for status in statuses}
    return bytes(code in codes for code in range(256))


_RAN = _table(set(Status) - {Status.SKIPPED})
_FAILED = _table(set(Status) - {Status.SKIPPED, Status.PASSED})
_RETRIED = _table([Status.RERUN])


def _lanes(codes: bytes, table: bytes) -> int:
    return int.from_bytes(codes.translate(table), "little")


def _bytes(lanes: int) -> bytes:
    return lanes.to_bytes((lanes.bit_length() + 7) // 8, "little")


def worse(first: bytes, second: bytes) -> bytes:
    return _bytes(_lanes(first, _AS_BIT) | _lanes(second, _AS_BIT)).translate(_HIGHEST_BIT)


class Flips:
    """Counts how often each test went from passing to failing, or back. A retry does both."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._has_run = self._last_failed = self._pending = self._runs = 0

    def add(self, codes: bytes) -> None:
        ran, failed, retried = (_lanes(codes, table) for table in (_RAN, _FAILED, _RETRIED))
        changed = ran & self._has_run & (failed ^ self._last_failed)
        self._pending += (changed | retried) + retried
        self._last_failed ^= ran & (failed ^ self._last_failed)
        self._has_run |= ran
        self._runs += 1
        if self._runs % _RUNS_BEFORE_A_BYTE_OVERFLOWS == 0:
            self.by_test_number()

    def by_test_number(self) -> Counter[int]:
        for found in re.finditer(b"[^\0]", _bytes(self._pending)):
            self._counts[found.start()] += found[0][0]
        self._pending = 0
        return self._counts
