"""Find the recorded tests that ids, selectors or issues stand for."""

from __future__ import annotations

import difflib
import heapq
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from skipctl.database.compiled import Catalog
from skipctl.model.nodeid import NodeId, split_path, without_steps_up
from skipctl.rules.rules import Issue, Rule
from skipctl.rules.ruleset import RuleSet
from skipctl.rules.selectors import check_selector, parse_selector
from skipctl.support.errors import SkipctlError

if TYPE_CHECKING:
    from skipctl.history.store import History

_MOST_SEARCHES = 10  # each reads every name, though faster than Python could
_NAMES_COMPARED = 200
_WORD = re.compile(r"[^\W_]+")


class Selection:
    def __init__(self, catalog: Catalog, history: History) -> None:
        self._base = catalog.base
        self._history = history

    def of_issue(self, issue: Issue) -> list[str]:
        # The history has ids, but not the values of parameters.
        return self._selected([replace(rule, params={}) for rule in issue.rules])

    def of_selector(self, given: str) -> list[str]:
        text = given.strip()
        file = split_path(text)[0]
        if file and os.path.exists(file):  # as pytest takes it, from the working directory
            text = NodeId.parse(text, NodeId.parse(os.getcwd() + "/").path).text(self._base)
        try:
            check_selector(without_steps_up(text))
        except ValueError as error:
            if text in self._history.tests(text):
                return [text]
            raise SkipctlError(str(error)) from None
        rule = Rule(Issue("", "", root=self._base), 0, "skip", [without_steps_up(text)])
        if found := self._selected([rule]):
            return found
        problem = f"the history has no test {given[:200]!r}"
        if names := _nearest(text, self._history.tests()):
            raise SkipctlError(f"{problem}; the nearest are {', '.join(map(repr, names))}")
        raise SkipctlError(f"{problem}; check the name, or `skipctl record` a run that has it")

    def _selected(self, rules: Sequence[Rule]) -> list[str]:
        needles = {_needle(text) for rule in rules for text in rule.tests}
        if len(needles) > _MOST_SEARCHES or "" in needles:
            needles = {""}
        candidates = {test for needle in needles for test in self._history.tests(needle)}
        ruleset = RuleSet.of_rules(rules)
        return sorted(t for t in candidates if ruleset.select(NodeId.parse(t, self._base)))


def _needle(text: str) -> str:
    """Return text that the id of every selected test holds."""
    selector = parse_selector(text)
    parts = selector.names
    if not parts and not selector.is_folder:  # a folder may lie above the ids' own paths
        parts = selector.path[-1:]
    return max((piece for part in parts for piece in part.split("*")), key=len, default="")


def _nearest(text: str, tests: Sequence[str]) -> list[str]:
    """difflib is too slow for a whole suite, so it sees only the names with most in common."""
    text = text[:300].lower()
    pieces = {word[n : n + 3] for word in _WORD.findall(text) for n in range(0, len(word), 2)}
    likely = heapq.nlargest(
        _NAMES_COMPARED, tests, lambda t: (sum(map(t.lower().__contains__, pieces)), -len(t))
    )

    def likeness(test: str) -> float:
        parts = test.lower().split("::")
        forms = {"::".join(parts[start:]) for start in range(len(parts))}
        forms.update(part.partition("[")[0] for part in parts)
        return max(difflib.SequenceMatcher(None, text, form).ratio() for form in forms)

    return [test for test in heapq.nlargest(3, likely, likeness) if likeness(test) >= 0.6]
