"""What the evidence says about one rule, on each target where its `when` holds."""

import enum
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from skipctl.features.prune.evidence_set import EvidenceSet, key_of, newest_results
from skipctl.features.prune.targets import Target
from skipctl.machine import drivers
from skipctl.model.nodeid import without_steps_up
from skipctl.results.evidence import Coverage
from skipctl.rules.conditions import Condition, holds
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
        evidence_set: EvidenceSet,
        *,
        by_driver: bool = False,
    ) -> None:
        self.rule = rule
        self.evidence_set = evidence_set
        self.test = evidence_set.test
        key = key_of(rule)
        self.siblings = [other for other in siblings if other is not rule and key_of(other) == key]
        self.selected_by: dict[str, set[str]] = defaultdict(set)
        """The known tests of each selector."""
        selectors = RuleSet.of_rules([rule])
        coverage = [c for source in evidence_set.sources for c in source.coverage.get(key, ())]
        for name in {name for entry in coverage for name in entry.selected}:
            for hit in selectors.hits(evidence_set.test(name)):
                self.selected_by[hit.selector].add(name)
        self.known = {name for names in self.selected_by.values() for name in names}
        self.targets = [
            TargetEvidence(self, target, by_driver=by_driver)
            for target in targets
            if rule.when_holds(target.machine) is not False
        ]

    def spelling(self, name: str) -> str:
        """Return the selector that names a test, from the repository's root if it is a file's."""
        test = self.test(name)
        is_file = bool(test.path) and "." in test.path[-1]
        return without_steps_up(test.text(self.rule.issue.root)) if is_file else name

    def matching(self, selectors: Iterable[str]) -> dict[str, set[str]]:
        """Return the known tests of this rule that each of some other selectors matches."""
        texts = list(dict.fromkeys(selectors))
        found: dict[str, set[str]] = {text: set() for text in texts}
        index = RuleSet.of_rules([replace(self.rule, tests=texts)])
        if texts:
            for name in self.known:
                for hit in index.unfiltered_hits(self.test(name)):
                    found[hit.selector].add(name)
        return found

    def exact_selectors(self, names: set[str], allowed: set[str]) -> dict[str, set[str]]:
        """Write tests as selectors, leaving out any that would match a test beyond `allowed`."""
        matches = self.matching(map(self.spelling, sorted(names)))
        return {text: found for text, found in matches.items() if found and found <= allowed}

    @cached_property
    def fixed_somewhere(self) -> set[str]:
        return {name for target in self.targets for name in target.fixed}

    @cached_property
    def exempt_on_every_machine(self) -> dict[str, set[str]]:
        return self.matching(
            text for c in self.rule.unless if list(c) == ["tests"] for text in c["tests"]
        )

    def free_everywhere(self, *, count_gone: bool) -> set[str]:
        """Return the tests that no target needs the rule for."""
        free = set(self.fixed_somewhere)
        for target in self.targets:
            waiting = {name for name in free - target.fixed if not target.is_exempt(name)}
            free -= {name for name in waiting if not (count_gone and target.lacks(name))}
        return free


class TargetEvidence:
    def __init__(self, evidence: RuleEvidence, target: Target, *, by_driver: bool) -> None:
        self.name = target.name
        self.conditions = target.conditions
        self.evidence = evidence
        self.rule = evidence.rule
        self._sources = target.sources
        newest = newest_results(target.sources, key_of(self.rule))
        self.results = {name: seen for name, seen in newest.items() if name in evidence.known}
        # One machine that still fails keeps the rule for the whole target.
        self.fixed = {
            n for n, seen in self.results.items() if all(s.result.verdict == "fixed" for s in seen)
        }
        self.machine = target.machine
        if by_driver and self.proven_driver:
            self.machine = replace(self.machine, driver=self.proven_driver)
        self._matcher = Matcher([], self.machine)
        self._existing: dict[str, set[str] | None] = {}

    @cached_property
    def proven_driver(self) -> dict[str, str]:
        """The newest driver of the passing runs: a bound at it holds for all of them."""
        seen = [s.source.machine.driver for name in self.fixed for s in self.results[name]]
        for scale in ("windows", *(seen[0] if seen else ())):
            versions = [driver.get(scale, "") for driver in seen]
            if versions and all(drivers.is_version(scale, version) for version in versions):
                return {scale: max(versions, key=lambda text: drivers.parse_version(scale, text))}
        return {}

    @property
    def is_covered(self) -> bool:
        return self._matcher.covers(self.rule)

    @property
    def matched_condition(self) -> Condition:
        """The mapping under `when` that makes the rule apply here."""
        return next((c for c in self.rule.when if holds(c, self.machine) is not False), {})

    def hides(self, name: str) -> bool:
        return self._matcher.applies(self.rule, self.evidence.test(name))

    def can_run(self, name: str) -> bool:
        return name in self.fixed or not self.hides(name)

    @cached_property
    def _held_by_siblings(self) -> set[str]:
        """Tests that left this rule only for one that was kept for this target."""
        siblings = RuleSet.of_rules(list(filter(self._matcher.covers, self.evidence.siblings)))
        held = set()
        for name in self.evidence.known - self.fixed:
            test = self.evidence.test(name)
            if any(self._matcher.applies(rule, test) for rule in siblings.select(test)):
                held.add(name)
        return held

    def is_exempt(self, name: str) -> bool:
        return not self.hides(name) and name not in self._held_by_siblings

    def lacks(self, name: str) -> bool:
        """Whether a complete run shows that the test does not exist here."""
        selectors = (text for text, names in self.evidence.selected_by.items() if name in names)
        lists = map(self.existing, selectors)
        return any(names is not None and name not in names for names in lists)

    @cached_property
    def _coverage(self) -> list[list[tuple[Coverage, set[str], set[str]]]]:
        """For each machine, the newest first: an entry, its complete selectors, and its tests."""
        by_machine = defaultdict(list)
        for source in reversed(self._sources):
            for entry in source.coverage.get(key_of(self.rule), ()):
                # A selector that was run only in part, or under narrower filters than the rule
                # now has, may cover failing tests that the run never saw.
                complete = set(entry.selectors) - set(entry.incomplete)
                filters = entry.filters.model_dump(exclude_defaults=True)
                if not filters_cover(filters, self.rule.filters):
                    complete = set()
                by_machine[source.identity].append((entry, complete, set(entry.selected)))
        return list(by_machine.values())

    def existing(self, selector: str) -> set[str] | None:
        """Return all that a selector selects here, or None if no run has seen all of it."""
        if selector not in self._existing:
            known = self.evidence.selected_by.get(selector, set())
            is_one_test = len(known) == 1 and self.evidence.spelling(min(known)) == selector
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
        return set(self.rule.exempted(self.machine))

    def state(self, selector: str) -> State:
        known = self.evidence.selected_by.get(selector, set())
        wider = (e for e in self._exceptions if selector_covers(e, selector))
        if not self.is_covered or selector in self._exceptions or any(wider):
            return State.EXEMPT if all(map(self.is_exempt, known)) else State.FAILING
        names = self.existing(selector)
        if names is None:
            return State.UNKNOWN
        if not names:
            return State.GONE
        waiting = {name for name in names - self.fixed if not self.is_exempt(name)}
        if not waiting:
            return State.PROVEN
        return State.FAILING if waiting <= self.results.keys() else State.UNKNOWN

    @cached_property
    def states(self) -> dict[str, State]:
        return {selector: self.state(selector) for selector in self.rule.tests}

    @property
    def is_clear(self) -> bool:
        return set(self.states.values()) <= {State.EXEMPT, State.PROVEN}
