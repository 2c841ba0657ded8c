"""Sort a finished run's outcomes by what the rules expect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skipctl.database.inventory import Inventory
from skipctl.features.triage.locating import Located, Locator
from skipctl.model.nodeid import NodeId
from skipctl.model.outcome import Event, Outcome, Problem, Status, Unnamed
from skipctl.results.sources import open_source, result_files
from skipctl.rules.judge import rules_expecting
from skipctl.rules.matcher import Decision, Matcher
from skipctl.rules.signatures import cause_of, headline
from skipctl.support.errors import display_path
from skipctl.support.text import count

# A test with several outcomes counts under the first of these that it has.
CATEGORIES = ("new", "changed", "ambiguous", "known", "now_passing")
_HEADLINE_CHARACTERS = 300


@dataclass(slots=True)
class ClassifiedOutcome:
    category: str
    status: Status
    error: str
    issues: Sequence[str]
    note: str = ""


class Expected:
    """The tests that should have run. A report's path may be longer or shorter than theirs."""

    def __init__(self, tests: Iterable[tuple[str, NodeId]]) -> None:
        self._waiting: dict[str, list[tuple[str, NodeId]]] = defaultdict(list)
        for text, test in dict(tests).items():
            self._waiting[test.qualified_name].append((text, test))

    def saw(self, located: Located) -> None:
        test = located.test
        for name in self._waiting if not test.names else [test.qualified_name]:
            waiting = self._waiting.get(name, [])
            same = [entry for entry in waiting if entry[1].path == test.path]
            paths = [
                (entry, entry[0].partition("::")[0].replace("\\", "/"))
                for entry in waiting
                if not same
            ]
            shown = located.place.shown
            alike = [
                e
                for e, path in paths
                if not shown or f"/{path}".endswith(f"/{shown}") or f"/{shown}".endswith(f"/{path}")
            ]
            for entry in same or (
                alike if len(alike) == 1 and not located.place.is_certain else ()
            ):
                waiting.remove(entry)

    def missing(self) -> Iterator[tuple[str, NodeId]]:
        return (entry for entries in self._waiting.values() for entry in entries)


@dataclass
class Check:
    matcher: Matcher
    locator: Locator
    expected: Expected | None = None
    inventory: Inventory = field(default_factory=dict)
    """It supplies the parameters that results lack."""
    tests: dict[str, ClassifiedOutcome] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    total: int = 0
    unnamed: int = 0
    _errors: dict[str, str] = field(default_factory=dict)

    def read(self, paths: Iterable[Path]) -> None:
        for path, is_found in result_files(paths):
            before = self.total, len(self.problems)
            with open_source(path) as source:
                if is_found and source.kind == "junit" and "<testsuite" not in source.head:
                    continue
                self.take(source.events(), display_path(path))
            # A folder holds other text too; but an empty file is what a crash leaves.
            is_results = not is_found or source.kind != "text" or path.suffix.lower() == ".xml"
            if is_results and before == (self.total, len(self.problems)):
                self.problems.append(f"{display_path(path)}: it holds no tests")
        if not self.total and not self.problems:
            self.problems.append("the results hold no tests")
        if self.expected and self.unnamed:
            self.problems.append(
                f"the log does not name {count(self.unnamed, 'test')}, so vanished ones cannot be "
                "found; run pytest with -v or --junitxml"
            )

    def take(self, events: Iterable[Event], name: str) -> None:
        seen_under_a_rule: set[str] = set()
        for event in events:
            if isinstance(event, Problem):
                self.problems.append(f"{name}: {event.text}")
            elif isinstance(event, Unnamed):
                self.total += event.tests
                self.unnamed += event.tests
            else:
                self.total += 1
                self._sort(event, seen_under_a_rule)

    def _sort(self, outcome: Outcome, seen: set[str]) -> None:
        located = self.locator.locate(outcome)
        if located.id in self.inventory and not located.test.arguments:
            located.test.arguments = self.inventory[located.id].arguments
        if self.expected:
            self.expected.saw(located)
        decision = self._decide(located.test)
        if outcome.is_failure:
            self._record(located.id, self.sort_failure(outcome, located))
        elif decision and outcome.status is Status.XFAILED and decision.expects_failure:
            self._record(
                located.id, ClassifiedOutcome("known", Status.FAILED, "", decision.issue_ids)
            )
        elif decision and outcome.status is not Status.SKIPPED:
            # A failed attempt before a rerun looks like a pass, so a second case voids the first.
            rules = decision.deciding_rules
            is_news = decision.action != "workaround" and not any(
                rule.is_flaky_or_intermittent for rule in rules
            )
            if is_news and outcome.status is Status.PASSED and located.id not in seen:
                self._record(
                    located.id,
                    ClassifiedOutcome("now_passing", Status.PASSED, "", decision.issue_ids),
                )
            elif located.id in self.tests and self.tests[located.id].category == "now_passing":
                del self.tests[located.id]
            seen.add(located.id)

    def _decide(self, test: NodeId) -> Decision | None:
        return self.matcher.decide(test) if test.names else self.matcher.decide_file(test.path)

    def _judge(self, outcome: Outcome, test: NodeId) -> tuple[str, Sequence[str]]:
        decision = self._decide(test)
        if decision is None or decision.action == "workaround":
            return "new", decision.issue_ids if decision else ()
        charged = [rule.issue.id for rule in rules_expecting(outcome, decision)]
        return ("known", sorted(set(charged))) if charged else ("changed", decision.issue_ids)

    def sort_failure(self, outcome: Outcome, located: Located) -> ClassifiedOutcome:
        category, issues = self._judge(outcome, located.test)
        line = headline(outcome.error)[:_HEADLINE_CHARACTERS]
        result = ClassifiedOutcome(
            category, outcome.status, self._errors.setdefault(line, line), issues
        )
        others = (self._judge(outcome, test) for test in self.locator.completions(located))
        differing = next(
            (o for o in others if o[0] != category and "known" in (o[0], category)), None
        )
        if differing:
            result.category, result.issues = "ambiguous", differing[1] or issues
            result.note = (
                "its path is shorter than a rule's; give --root, the folder that it starts from"
            )
        elif category == "changed" and outcome.is_error_partial:
            result.category, result.note = (
                "ambiguous",
                "the log has too little of its error; keep the tracebacks",
            )
        elif category == "new" and issues:
            result.note = "it has a workaround, with which it must pass (see `skipctl env`)"
        return result

    def _record(self, test: str, result: ClassifiedOutcome) -> None:
        earlier = self.tests.get(test)
        if earlier is None or CATEGORIES.index(result.category) < CATEGORIES.index(
            earlier.category
        ):
            self.tests[test] = result

    def ids(self, category: str) -> list[str]:
        return [test for test, result in self.tests.items() if result.category == category]

    def by_cause(self, category: str) -> list[list[str]]:
        """Group a category's tests, the largest group first."""
        groups = defaultdict(list)
        for test in self.ids(category):
            result = self.tests[test]
            is_explained = category in ("known", "now_passing")
            groups[
                tuple(result.issues) if is_explained else (cause_of(result.error), result.note)
            ].append(test)
        return sorted(groups.values(), key=len, reverse=True)

    def vanished(self) -> list[str]:
        """A test that a rule skips may be deselected, so it is not missed."""
        missing = self.expected.missing() if self.expected and not self.unnamed else ()
        return [
            text
            for text, test in missing
            if not ((d := self.matcher.decide(test)) and d.action == "skip")
        ]


def tests_of_run(paths: Iterable[Path], locator: Locator) -> Iterator[tuple[str, NodeId]]:
    for path, _ in result_files(paths):
        with open_source(path) as source:
            located = (
                locator.locate(event) for event in source.events() if isinstance(event, Outcome)
            )
            yield from ((entry.id, entry.test) for entry in located if entry.test.names)
