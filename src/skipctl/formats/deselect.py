"""Selectors for what `--deselect TEXT` hides: every test whose id starts with the text."""

import bisect
import re
from collections.abc import Iterator, Sequence

from skipctl.rules.patterns import REGEX_PREFIX
from skipctl.support.text import shorten

_SHOWN_CHARACTERS = 200


class NeverMatchesError(Exception):
    """No id starts with this text."""


class Prefixes:
    def __init__(self, inventory: Sequence[str]) -> None:
        # An id starts at pytest's rootdir, which need not be where the inventory's ids start.
        self._ids = sorted({shorter for test in inventory for shorter in _endings(test)})
        self.widened = 0
        """How many selectors got a `*` for lack of an inventory that has their tests."""

    def selector(self, prefix: str) -> tuple[str, str | None]:
        """Return a selector, and the file that it must be limited to."""
        path, separator, name = prefix.partition("::")
        shown = repr(shorten(prefix, _SHOWN_CHARACTERS))
        if "*" in prefix.partition("[")[0]:
            raise NeverMatchesError(
                f"--deselect takes the `*` of {shown} literally; list a pattern without it"
            )
        if re.match(r"/|\w:/", path) or (separator and "." not in path):
            raise NeverMatchesError(
                f"{shown} hides nothing: pytest's ids start with the file's path from its rootdir"
            )
        if "[" in name:
            if name.endswith("]") and name.count("[") <= name.count("]"):
                return prefix, None
            return f"{REGEX_PREFIX}^{re.escape(name)}", path
        if prefix.endswith((":", "/")) or (not separator and path.endswith(".py")):
            return prefix.rstrip(":"), None
        end = "" if separator else "/"  # without it, one word would be a test's name
        if self._is_whole_name(prefix):
            return prefix + end, None
        return f"{prefix}*{end}", None

    def _is_whole_name(self, prefix: str) -> bool:
        following = set()
        for place in range(bisect.bisect_left(self._ids, prefix), len(self._ids)):
            if not self._ids[place].startswith(prefix):
                break
            following.add(self._ids[place][len(prefix) :][:1])
        if not following:
            self.widened += 1
        return bool(following) and following <= {"", "[", ":", "/"}


def _endings(test: str) -> Iterator[str]:
    path = test.partition("::")[0]
    yield test
    yield from (test[found.end() :] for found in re.finditer("/", path))
