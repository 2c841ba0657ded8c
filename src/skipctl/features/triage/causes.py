"""The numbers by which `check` and `add` name the causes in a set of results."""

from collections import defaultdict

from skipctl.model.outcome import Outcome
from skipctl.rules.signatures import cause_of


class Causes:
    """Known failures count too, so filing one cause does not renumber the others."""

    def __init__(self) -> None:
        self._tests: dict[str, set[tuple[str, str]]] = defaultdict(set)

    def note(self, outcome: Outcome) -> str:
        """Count a failure, and return its cause."""
        cause = cause_of(outcome.error)
        self._tests[cause].add((outcome.classname or "", outcome.id))
        return cause

    def numbers(self) -> dict[str, int]:
        """Count from 1, the cause of the most tests first. The order of the files plays no part."""
        ranks = sorted((-len(tests), min(tests), cause) for cause, tests in self._tests.items())
        return {cause: number for number, (_, _, cause) in enumerate(ranks, 1)}
