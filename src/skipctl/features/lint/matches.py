"""The tests of an inventory that each selector matches. The base and the head share most."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from skipctl.database.inventory import Inventory
from skipctl.model.nodeid import NodeId
from skipctl.rules.rules import Rule
from skipctl.rules.ruleset import RuleSet


class Matches:
    """A test is its place in `ids` and `tests`."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.ids = list(inventory)
        self.tests = list(inventory.values())
        self._found: dict[str, list[int]] = {}

    def of(self, ruleset: RuleSet) -> dict[str, list[int]]:
        """Return the tests by selector, whatever the rules' filters say."""
        new = [
            replace(rule, tests=tests)
            for rule in ruleset.rules
            if (tests := [text for text in rule.tests if text not in self._found])
        ]
        if new:
            found = self._search(RuleSet.of_rules(new) if self._found else ruleset)
            self._found.update({text: found[text] for rule in new for text in rule.tests})
        return self._found

    def _search(self, ruleset: RuleSet) -> dict[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        prefilter, place = ruleset.prefilter(), -1
        for (path, classes), siblings in groupby(self.tests, lambda t: (t.path, t.names[:-1])):
            may_match = prefilter.within(NodeId(path, classes))
            for test in siblings:
                place += 1
                name = test.names[-1]
                if may_match(name if test.params is None else f"{name}[{test.params}]"):
                    for text in ruleset.matching_selectors(test):
                        found[text].append(place)
        return found

    def rules_selecting(self, ruleset: RuleSet) -> dict[int, tuple[Rule, ...]]:
        by_selector = self.of(ruleset)
        rules: dict[int, tuple[Rule, ...]] = defaultdict(tuple)
        for rule in ruleset.rules:
            places = {place for text in rule.tests for place in by_selector[text]}
            if rule.filters:
                places = {p for p in places if rule.rejecting_filter(self.tests[p]) is None}
            for place in places:
                rules[place] += (rule,)
        return rules
