"""Whether CI has seen all that a selector may select."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from skipctl.features.prune.evidence_set import EvidenceSet
from skipctl.model.nodeid import NodeId, Parts, resolve_path, without_steps_up
from skipctl.results.evidence import Coverage, Filters
from skipctl.rules.rules import Rule
from skipctl.rules.selectors import parse_selector


def is_file(name: str) -> bool:
    """A file is reported in place of its tests if it fails to import or skips itself."""
    return "::" not in name


def file_path(name: str, base: Parts) -> Parts:
    """JUnit XML names a file by its module, which stays so if the file was not found."""
    return NodeId.parse(name, base).path or resolve_path(name.replace(".", "/") + ".py", base)


def _depends_on_arguments(test: NodeId, rejecting_filter: str) -> bool:
    """The history has ids, not the values of parameters."""
    if test.params is None or test.arguments:
        return False
    return rejecting_filter == "params" or (rejecting_filter == "dtypes" and not test.dtypes)


@dataclass
class Seen:
    """What the machines of one target have reported."""

    recent: set[str] = field(default_factory=set)
    earlier: set[str] = field(default_factory=set)
    in_whole_runs: set[str] = field(default_factory=set)
    """Reported by a run that counts, and that no option narrowed."""
    unseen_files: set[Parts] = field(default_factory=set)
    left_out: set[Parts] = field(default_factory=set)
    """Files and folders that an option left out of the newest runs."""


class Selections:
    """The history's tests, by the rules and selectors that select them."""

    def __init__(self, evidence_set: EvidenceSet, names: Iterable[str]) -> None:
        self._set = evidence_set
        self._selected: dict[Rule, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._undecided: set[tuple[Rule, str]] = set()
        self.hidden: dict[str, None] = {}
        ruleset = evidence_set.database.ruleset
        for name in names:
            test = evidence_set.test(name)
            for rule, selector in ruleset.unfiltered_hits(test):
                rejecting = rule.rejecting_filter(test)
                if rejecting is None:
                    self._selected[rule][selector].append(name)
                    self.hidden[name] = None
                elif _depends_on_arguments(test, rejecting):
                    self._undecided.add((rule, selector))

    def _names_one_test(self, rule: Rule, selector: str, names: list[str]) -> bool:
        test = self._set.test(names[0])
        return len(names) == 1 and without_steps_up(test.text(rule.issue.root)) == selector

    def _may_select_unseen(self, rule: Rule, text: str, seen: Seen, names: list[str]) -> bool:
        selector, root = parse_selector(text), rule.issue.root
        if (rule, text) in self._undecided or seen.in_whole_runs.isdisjoint(names):
            return True
        if self._names_one_test(rule, text, names):
            return False
        paths = [self._set.test(name).path for name in names]
        is_one_file = (
            bool(selector.path) and not selector.is_folder and "*" not in "".join(selector.path)
        )
        for folder in seen.left_out:
            is_inside = any(path[: len(folder)] == folder for path in paths)
            if is_inside or not is_one_file:
                return True
        return any(
            rule.allows_file(p) and selector.matches_path(p, root) for p in seen.unseen_files
        )

    def coverage(self, rule: Rule, seen: Seen, known: Collection[str]) -> Coverage | None:
        """A selector that selects nothing here is left out: CI cannot show that a test is gone."""
        selected: dict[str, None] = {}
        selectors, incomplete = [], []
        for text, everywhere in self._selected.get(rule, {}).items():
            if names := [name for name in everywhere if name in known]:
                selected.update(dict.fromkeys(names))
                selectors.append(text)
                is_exact = self._names_one_test(rule, text, names) and not rule.filters
                if not is_exact and self._may_select_unseen(rule, text, seen, names):
                    incomplete.append(text)
        if not selectors:
            return None
        return Coverage(
            issue=rule.issue.id,
            rule=rule.index,
            rule_hash=rule.behaviour_hash,
            selectors=selectors,
            filters=Filters(**rule.filters),
            selected=list(selected),
            incomplete=incomplete,
            namesakes=self._namesakes(rule, selected, seen) if incomplete else {},
        )

    def _namesakes(self, rule: Rule, names: Iterable[str], seen: Seen) -> dict[str, list[str]]:
        found = {}
        for file, path in {n.partition("::")[0]: self._set.test(n).path for n in names}.items():
            selector = parse_selector(without_steps_up(NodeId(path, ()).text(rule.issue.root)))
            others = (other for other in seen.unseen_files if other != path)
            if matching := [p for p in others if selector.matches_path(p, rule.issue.root)]:
                found[file] = sorted("/".join(other) for other in matching)
        return found
