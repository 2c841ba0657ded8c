"""Sort a finished run's outcomes by what the rules expect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skipctl.database.compiled import Catalog
from skipctl.database.inventory import Inventory, read_inventory
from skipctl.features.triage.locating import Located, Locator
from skipctl.machine.facts import Machine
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
FAILING_CATEGORIES = ("new", "changed", "ambiguous")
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
        # A result for a whole file accounts for every test in it.
        for name in [test.qualified_name] if test.names else self._waiting:
            waiting = self._waiting.get(name, [])
            seen = [entry for entry in waiting if entry[1].path == test.path]
            if not seen and not located.place.is_certain:
                alike = [entry for entry in waiting if _may_be_in(entry[0], located.place.shown)]
                if len(alike) == 1:
                    seen = alike
            for entry in seen:
                waiting.remove(entry)

    def missing(self) -> Iterator[tuple[str, NodeId]]:
        return (entry for entries in self._waiting.values() for entry in entries)


def _may_be_in(test_id: str, file: str) -> bool:
    own = test_id.partition("::")[0].replace("\\", "/")
    return not file or f"/{own}".endswith(f"/{file}") or f"/{file}".endswith(f"/{own}")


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
            elif isinstance(event, Outcome):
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
            known = ClassifiedOutcome("known", Status.FAILED, "", decision.issue_ids)
            self._record(located.id, known)
        elif decision and outcome.status is not Status.SKIPPED:
            # A failed attempt before a rerun looks like a pass, so a second case voids the first.
            may_pass = decision.action == "workaround" or any(
                rule.is_flaky_or_intermittent for rule in decision.deciding_rules
            )
            if not may_pass and outcome.status is Status.PASSED and located.id not in seen:
                passing = ClassifiedOutcome("now_passing", Status.PASSED, "", decision.issue_ids)
                self._record(located.id, passing)
            elif located.id in self.tests and self.tests[located.id].category == "now_passing":
                del self.tests[located.id]
            seen.add(located.id)

    def _decide(self, test: NodeId) -> Decision | None:
        return self.matcher.decide(test) if test.names else self.matcher.decide_file(test.path)

    def _judge(self, outcome: Outcome, test: NodeId) -> tuple[str, Sequence[str]]:
        decision = self._decide(test)
        if decision is None or decision.action == "workaround":
            return "new", decision.issue_ids if decision else ()
        issues = {rule.issue.id for rule in rules_expecting(outcome, decision)}
        return ("known", sorted(issues)) if issues else ("changed", decision.issue_ids)

    def sort_failure(self, outcome: Outcome, located: Located) -> ClassifiedOutcome:
        category, issues = self._judge(outcome, located.test)
        line = headline(outcome.error)[:_HEADLINE_CHARACTERS]
        line = self._errors.setdefault(line, line)  # one copy, however many tests share it
        result = ClassifiedOutcome(category, outcome.status, line, issues)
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
            result.category = "ambiguous"
            result.note = "the log has too little of its error; keep the tracebacks"
        elif category == "new" and issues:
            result.note = "it has a workaround, with which it must pass (see `skipctl env`)"
        return result

    def _record(self, test: str, result: ClassifiedOutcome) -> None:
        earlier = self.tests.setdefault(test, result)
        if CATEGORIES.index(result.category) < CATEGORIES.index(earlier.category):
            self.tests[test] = result

    def ids(self, category: str) -> list[str]:
        return [test for test, result in self.tests.items() if result.category == category]

    def by_cause(self, category: str) -> list[list[str]]:
        """Group a category's tests, the largest group first."""
        groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for test in self.ids(category):
            result = self.tests[test]
            if category in FAILING_CATEGORIES:
                groups[cause_of(result.error), result.note].append(test)
            else:
                groups[tuple(result.issues)].append(test)
        return sorted(groups.values(), key=len, reverse=True)

    def vanished(self) -> list[str]:
        """A test that a rule skips may be deselected, so it is not missed."""
        if not self.expected or self.unnamed:
            return []
        decisions = ((text, self.matcher.decide(test)) for text, test in self.expected.missing())
        return [text for text, decision in decisions if not decision or decision.action != "skip"]

    @property
    def has_failed(self) -> bool:
        return bool(self.problems or any(map(self.ids, FAILING_CATEGORIES)) or self.vanished())


@dataclass(frozen=True)
class CheckRequest:
    results: Sequence[Path]
    machine: Machine
    root: Path | None = None
    inventory: Path | None = None
    earlier: Sequence[Path] = ()


def check_results(catalog: Catalog, request: CheckRequest) -> Check:
    check = Check(catalog.matcher(request.machine), Locator(catalog, request.root))
    if request.inventory:
        check.inventory = read_inventory(request.inventory, catalog.base)
    if request.inventory or request.earlier:
        earlier = _tests_of_run(request.earlier, check.locator)
        check.expected = Expected([*check.inventory.items(), *earlier])
    check.read(request.results)
    return check


def _tests_of_run(paths: Iterable[Path], locator: Locator) -> Iterator[tuple[str, NodeId]]:
    for path, _ in result_files(paths):
        with open_source(path) as source:
            outcomes = (event for event in source.events() if isinstance(event, Outcome))
            for located in map(locator.locate, outcomes):
                if located.test.names:
                    yield located.id, located.test
