"""Where one rule stands on each target that its `when` reaches."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from skipctl.features.prune.evidence_set import EvidenceSet, key_of, newest_results
from skipctl.features.prune.targets import Target
from skipctl.machine import drivers
from skipctl.machine.facts import Machine
from skipctl.model.nodeid import without_steps_up
from skipctl.results.evidence import Coverage
from skipctl.rules.matcher import Matcher
from skipctl.rules.relations import filters_cover, selector_covers
from skipctl.rules.rules import Rule
from skipctl.rules.ruleset import RuleSet


class State(enum.Enum):
    """Of one selector on one target."""

    EXEMPT = enum.auto()
    PROVEN = enum.auto()
    GONE = enum.auto()
    FAILING = enum.auto()
    UNKNOWN = enum.auto()


class RuleEvidence:
    def __init__(
        self,
        rule: Rule,
        siblings: Sequence[Rule],
        targets: Sequence[Target],
        ledger: EvidenceSet,
        *,
        by_driver: bool = False,
    ) -> None:
        self.rule = rule
        self.ledger = ledger
        self.siblings = [
            other for other in siblings if other is not rule and key_of(other) == key_of(rule)
        ]
        self.selected_by: dict[str, set[str]] = defaultdict(set)
        """The known tests of each selector."""
        selectors = RuleSet.of_rules([rule])
        key = key_of(rule)
        names = {
            name for s in ledger.sources for c in s.coverage.get(key, ()) for name in c.selected
        }
        for name in names:
            for hit in selectors.hits(ledger.test(name)):
                self.selected_by[hit.selector].add(name)
        self.known = {name for names in self.selected_by.values() for name in names}
        self.on = [
            TargetEvidence(self, target, by_driver=by_driver)
            for target in targets
            if rule.when_holds(target.machine) is not False
        ]

    def spelling(self, name: str) -> str:
        """Return the selector that names a test, from the repository's root if it is a file's."""
        test = self.ledger.test(name)
        is_file = bool(test.path) and "." in test.path[-1]
        return without_steps_up(test.text(self.rule.issue.root)) if is_file else name

    def matching(self, selectors: Iterable[str]) -> dict[str, set[str]]:
        """Return the known tests of this rule that each of some other selectors matches."""
        texts = list(dict.fromkeys(selectors))
        found: dict[str, set[str]] = {text: set() for text in texts}
        index = RuleSet.of_rules([replace(self.rule, tests=texts)])
        for name in self.known if texts else ():
            for hit in index.unfiltered_hits(self.ledger.test(name)):
                found[hit.selector].add(name)
        return found

    @cached_property
    def fixed_somewhere(self) -> set[str]:
        return {name for on in self.on for name in on.fixed}

    @cached_property
    def exempt_on_every_machine(self) -> dict[str, set[str]]:
        return self.matching(
            text for c in self.rule.unless if list(c) == ["tests"] for text in c["tests"]
        )

    def free_everywhere(self, *, count_gone: bool) -> set[str]:
        """Return the tests that no target needs the rule for."""
        return {
            name
            for name in self.fixed_somewhere
            if all(
                name in on.fixed or on.is_exempt(name) or (count_gone and on.lacks(name))
                for on in self.on
            )
        }


class TargetEvidence:
    def __init__(self, standing: RuleEvidence, target: Target, *, by_driver: bool) -> None:
        self.target = target
        self._standing = standing
        self._rule = rule = standing.rule
        sightings = newest_results(target.sources, key_of(rule))
        self.sightings = {name: seen for name, seen in sightings.items() if name in standing.known}
        self.fixed = {
            n
            for n, seen in self.sightings.items()
            if all(s.result.verdict == "fixed" for s in seen)
        }
        self.machine: Machine = target.machine
        if by_driver and self.proven_driver:
            self.machine = replace(self.machine, driver=self.proven_driver)
        self._matcher = Matcher([], self.machine)
        self._existing: dict[str, set[str] | None] = {}

    @cached_property
    def proven_driver(self) -> dict[str, str]:
        """The newest driver of the passing runs: a bound at it holds for all of them."""
        seen = [s.source.machine.driver for name in self.fixed for s in self.sightings[name]]
        for scale in ("windows", *(seen[0] if seen else ())):
            versions = [driver.get(scale, "") for driver in seen]
            if versions and all(drivers.is_version(scale, version) for version in versions):
                return {scale: max(versions, key=lambda text: drivers.parse_version(scale, text))}
        return {}

    @property
    def is_covered(self) -> bool:
        return self._matcher.covers(self._rule)

    def hides(self, name: str) -> bool:
        return self._matcher.applies(self._rule, self._standing.ledger.test(name))

    @cached_property
    def _held_by_siblings(self) -> set[str]:
        """Tests that left this rule only for one that was kept for this target."""
        siblings = RuleSet.of_rules([r for r in self._standing.siblings if self._matcher.covers(r)])
        tests = {
            name: self._standing.ledger.test(name) for name in self._standing.known - self.fixed
        }
        return {
            n
            for n, test in tests.items()
            if any(self._matcher.applies(r, test) for r in siblings.select(test))
        }

    def is_exempt(self, name: str) -> bool:
        return not self.hides(name) and name not in self._held_by_siblings

    def lacks(self, name: str) -> bool:
        lists = [
            self.existing(text)
            for text, names in self._standing.selected_by.items()
            if name in names
        ]
        return any(names is not None and name not in names for names in lists)

    @cached_property
    def _coverage(self) -> list[list[tuple[Coverage, set[str], set[str]]]]:
        """For each machine, the newest first: an entry, its complete selectors, and its tests."""
        by_machine = defaultdict(list)
        for source in reversed(self.target.sources):
            for entry in source.coverage.get(key_of(self._rule), ()):
                is_wide_enough = filters_cover(
                    entry.filters.model_dump(exclude_defaults=True), self._rule.filters
                )
                complete = set(entry.selectors) - set(entry.incomplete) if is_wide_enough else set()
                by_machine[source.identity].append((entry, complete, set(entry.selected)))
        return list(by_machine.values())

    def existing(self, selector: str) -> set[str] | None:
        """Return all that a selector selects here, or None if no run has seen all of it."""
        if selector not in self._existing:
            known = self._standing.selected_by.get(selector, set())
            is_one_test = len(known) == 1 and self._standing.spelling(min(known)) == selector
            names: set[str] = set()
            is_complete = False
            for entries in self._coverage:
                for entry, complete, selected in entries:
                    names |= known & selected
                    if (
                        selector in complete
                        or (is_one_test and known <= selected and not entry.incomplete)
                        or any(selector_covers(wide, selector) for wide in complete)
                    ):
                        is_complete = True
                        break
            self._existing[selector] = names if is_complete else None
        return self._existing[selector]

    @cached_property
    def _exceptions(self) -> set[str]:
        return set(self._rule.exempted(self.machine))

    def state(self, selector: str) -> State:
        known = self._standing.selected_by.get(selector, set())
        if (
            not self.is_covered
            or selector in self._exceptions
            or any(selector_covers(e, selector) for e in self._exceptions)
        ):
            return State.EXEMPT if all(map(self.is_exempt, known)) else State.FAILING
        names = self.existing(selector)
        if names is None:
            return State.UNKNOWN
        if not names:
            return State.GONE
        waiting = {name for name in names - self.fixed if not self.is_exempt(name)}
        if not waiting:
            return State.PROVEN
        return State.FAILING if waiting <= self.sightings.keys() else State.UNKNOWN

    @cached_property
    def states(self) -> dict[str, State]:
        return {selector: self.state(selector) for selector in self._rule.tests}

    @property
    def is_clear(self) -> bool:
        return set(self.states.values()) <= {State.EXEMPT, State.PROVEN}
