"""A quick check of a test's name. For most tests of a large suite it is all the work there is."""

from collections.abc import Callable

from skipctl.model.nodeid import NodeId
from skipctl.rules.index import WORDS, Index

_MEMO_SIZE = 200_000


class Prefilter:
    def __init__(self, index: Index, is_wanted: Callable[[int], bool]) -> None:
        """`is_wanted` takes a selector's number. The others are ignored."""
        self._index = index
        self._is_wanted = is_wanted
        self._needles: dict[str, tuple[str, ...]] = {}
        """By the pieces of names: the texts that the selectors filed under their words need."""

    def _counts(self, number: int) -> bool:
        return number < 0 or self._is_wanted(number)  # below 0, it stands for a crowd

    def _needles_of(self, piece: str) -> tuple[str, ...]:
        fragments = (each for word in WORDS.findall(piece) for each in self._index.for_word(word))
        needles = tuple({needle for needle, number in fragments if self._counts(number)})
        if len(self._needles) < _MEMO_SIZE:
            self._needles[piece] = needles
        return needles

    def within(self, scope: NodeId) -> Callable[[str], bool]:
        """Return the check for the names in one file and class. False means no candidate."""
        if any(map(self._counts, self._index.candidates(scope))):
            return lambda _: True
        exact, known, needles_of = self._index.exact, self._needles.get, self._needles_of
        prefix = "".join(f"{name}::" for name in scope.names)
        of_classes = needles_of(prefix)

        def may_match(name: str) -> bool:
            if name in exact and any(map(self._counts, exact[name])):
                return True
            # Splitting is several times as quick as a regular expression, and pieces recur.
            pieces = name
            if "[" in name:
                if any(map(self._counts, exact.get(name.partition("[")[0], ()))):
                    return True
                pieces = name.replace("-", "_")
            text = prefix + name
            for piece in pieces.split("_"):
                needles = known(piece)
                if needles is None:
                    needles = needles_of(piece)
                if needles:
                    for needle in needles:
                        if needle in text:
                            return True
            for needle in of_classes:
                if needle in text:
                    return True
            return "::" in name

        return may_match
