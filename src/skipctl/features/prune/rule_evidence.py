"""What the evidence says about one rule, on each target where its `when` holds."""

import enum
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from skipctl.features.prune.issue_evidence import Listing, Siblings
from skipctl.features.prune.targets import Target
from skipctl.machine import drivers
from skipctl.rules.conditions import Condition, holds
from skipctl.rules.matcher import Matcher
from skipctl.rules.relations import WideSelectors
from skipctl.rules.rules import Rule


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
        siblings: Siblings,
        targets: Sequence[Target],
        *,
        by_driver: bool = False,
    ) -> None:
        self.rule = rule
        self.siblings = siblings
        self.test = siblings.test
        self.spelling = siblings.spelling
        self.selected_by = siblings.matching(rule, rule.tests)
        """The known tests of each selector."""
        self.selectors_of: dict[str, list[str]] = defaultdict(list)
        for text, names in self.selected_by.items():
            for name in names:
                self.selectors_of[name].append(text)
        self.known = set(self.selectors_of)
        self.targets = [
            TargetEvidence(self, target, by_driver=by_driver)
            for target in targets
            if rule.when_holds(target.machine) is not False
        ]

    def matching(self, selectors: Iterable[str]) -> dict[str, set[str]]:
        """Return the known tests of this rule that each of some other selectors matches."""
        matches = self.siblings.matching(self.rule, list(selectors))
        return {text: names & self.known for text, names in matches.items()}

    def exact_selectors(
        self, names: set[str], allowed: set[str], targets: Sequence["TargetEvidence"]
    ) -> dict[str, set[str]]:
        """Write tests as selectors, leaving out any that could match a test beyond `allowed`."""
        clear = (name for name in names if not any(t.has_unseen_namesake(name) for t in targets))
        matches = self.matching(map(self.spelling, sorted(clear)))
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
        self.ci_sources = [source for source in target.sources if source.ci]
        self.evidence = evidence
        self.rule = evidence.rule
        self._runs = runs = evidence.siblings.runs_on(target)
        names = sorted(
            filter(runs.results.__contains__, evidence.known), key=runs.position.__getitem__
        )
        self.results = {name: runs.results[name] for name in names}
        # One machine that still fails keeps the rule for the whole target.
        self.fixed = {
            n for n, seen in self.results.items() if all(s.result.verdict == "fixed" for s in seen)
        }
        if self.rule.is_slow_skip:
            self.fixed = set()
        self.machine = target.machine
        self._matcher = runs.matcher
        self._on_source = cache(lambda source: Matcher([], source.machine))
        self.fixed = {name for name in self.fixed if not self._passed_under_siblings_only(name)}
        if by_driver and self.proven_driver:
            self.machine = replace(self.machine, driver=self.proven_driver)
            self._matcher = Matcher([], self.machine)
        self._existing: dict[str, set[str] | None] = {}

    def _passed_under_siblings_only(self, name: str) -> bool:
        """A target can have machines on which this rule applies, and that sent nothing."""
        test = self.evidence.test(name)
        matchers = (self._on_source(seen.source) for seen in self.results[name])
        return self.hides(name) and not any(m.applies(self.rule, test) for m in matchers)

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

    def _is_held_by_sibling(self, name: str) -> bool:
        """Whether a test left this rule only for one that was kept for this target."""
        if name in self.fixed:
            return False
        test = self.evidence.test(name)
        others = self.evidence.siblings.others_selecting(name, self.rule)
        return any(self._matcher.applies(rule, test) for rule in others)

    def is_exempt(self, name: str) -> bool:
        return not self.hides(name) and not self._is_held_by_sibling(name)

    def lacks(self, name: str) -> bool:
        """Whether a complete run shows that the test does not exist here."""
        lists = map(self.existing, self.evidence.selectors_of[name])
        return any(names is not None and name not in names for names in lists)

    def _saw_all(self, listing: Listing, selector: str) -> bool:
        known = self.evidence.selected_by[selector]
        is_one_test = len(known) == 1 and self.evidence.spelling(min(known)) == selector
        if (
            is_one_test
            and selector not in listing.incomplete
            and known <= listing.selected_by_complete_rules
        ):
            return True
        return listing.saw_all(selector, self.rule.filters)

    def existing(self, selector: str) -> set[str] | None:
        """Return all that a selector selects here, or None if no run has seen all of it."""
        if selector not in self._existing:
            known = self.evidence.selected_by.get(selector, set())
            names: set[str] = set()
            is_complete = False
            for listings in self._runs.listings:
                for listing in listings:
                    names |= known & listing.selected
                    if self._saw_all(listing, selector):
                        is_complete = True
                        break
            self._existing[selector] = names if is_complete else None
        return self._existing[selector]

    @cached_property
    def has_unseen_tests(self) -> bool:
        """Whether a run says that the rule may hide more here than any run has seen."""
        partly_seen = filter(self._runs.partly_seen.__contains__, self.rule.tests)
        return any(self.states[t] != State.EXEMPT and self.existing(t) is None for t in partly_seen)

    def has_unseen_namesake(self, name: str) -> bool:
        file = name.partition("::")[0]
        return file in self._runs.with_unseen_namesakes and self.has_unseen_tests

    @cached_property
    def _exceptions(self) -> WideSelectors:
        return WideSelectors(self.rule.exempted(self.machine))

    def state(self, selector: str) -> State:
        known = self.evidence.selected_by.get(selector, set())
        if not self.is_covered or (self.rule.unless and self._exceptions.covering(selector)):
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
