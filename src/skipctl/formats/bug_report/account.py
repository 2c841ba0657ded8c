"""How a report was read: the line of each fact, and what was left out or not understood."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from skipctl.formats.bug_report.document import Line
from skipctl.support.text import shorten

_EXCERPT_CHARACTERS = 120
_RANGES_SHOWN = 8
_LINES_SHOWN = 20


class Fact(NamedTuple):
    line: int
    subject: str
    value: str


@dataclass
class Account:
    facts: dict[Fact, dict[str, None]] = field(default_factory=dict)
    """Each with the tests that it was given to."""
    left_out: dict[Fact, None] = field(default_factory=dict)
    """Here the subject is the reason."""
    unread: dict[int, str] = field(default_factory=dict)
    doubts: list[tuple[str, str]] = field(default_factory=list)
    """Each after its subject: test, error, platform, os or driver."""

    causes: list[tuple[int, str]] = field(default_factory=list)
    """Each test after the number of its cause."""

    def rename(self, ids: Mapping[str, str]) -> None:
        """Speak of the tests by the ids that are written."""
        facts, self.facts = self.facts, {}
        for fact, tests in facts.items():
            value = ids.get(fact.value, fact.value) if fact.subject == "test" else fact.value
            self.facts[fact._replace(value=value)] = {ids.get(test, test): None for test in tests}

    def note(self, subject: str, value: str, line: Line, test: str | None = None) -> None:
        tests = self.facts.setdefault(Fact(line.number, subject, value), {})
        if test:
            tests[test] = None

    def to_json(self) -> dict[str, Any]:
        return {
            "facts": [
                {"line": f.line, "fact": f.subject, "value": f.value, "tests": list(self.facts[f])}
                for f in sorted(self.facts)
            ],
            "causes": [{"cause": n, "tests": tests} for n, tests in self._by_cause().items()],
            "left_out": [
                {"line": f.line, "reason": f.subject, "value": f.value}
                for f in sorted(self.left_out)
            ],
            "unread": [{"line": line, "text": text} for line, text in sorted(self.unread.items())],
        }

    def _by_cause(self) -> dict[int, list[str]]:
        tests: dict[int, list[str]] = {}
        for number, test in self.causes:
            tests.setdefault(number, []).append(test)
        return tests

    def describe(self) -> list[str]:
        """A long list is cut here, and whole in JSON."""
        tests = [fact for fact in sorted(self.facts) if fact.subject == "test"]
        line_of = {fact.value: fact.line for fact in reversed(tests)}
        text = [f"line {fact.line}: test {fact.value}" for fact in tests[:_LINES_SHOWN]]
        if rest := tests[_LINES_SHOWN:]:
            text.append(f"{lines(fact.line for fact in rest)}: {len(rest)} more tests")
        alike: dict[tuple[str, str], list[Fact]] = {}
        for fact in sorted(self.facts):
            if fact.subject != "test":
                alike.setdefault((fact.subject, excerpt(fact.value)), []).append(fact)
        for (subject, value), facts in alike.items():
            own = {test for fact in facts for test in self.facts[fact] if test in line_of}
            said = f"{lines(fact.line for fact in facts)}: {subject} {value}"
            if own and len(own) < len(line_of):
                said += f" (for the tests of {lines(line_of[test] for test in own)})"
            text.append(said)
        for reason in sorted({fact.subject for fact in self.left_out}):
            where = lines(fact.line for fact in self.left_out if fact.subject == reason)
            text.append(f"{where}: left out, {reason}")
        unread = sorted(self.unread.items())
        text += (f"line {n}: not understood: {excerpt(line)}" for n, line in unread[:_LINES_SHOWN])
        causes = self._by_cause()
        for number, ids in causes.items() if len(causes) > 1 else ():
            where = lines(line_of[test] for test in ids if test in line_of)
            text.append(f"cause {number}: the tests of {where}")
        return text


def excerpt(text: str) -> str:
    return shorten(" ".join(text.split()), _EXCERPT_CHARACTERS)


def lines(numbers: Iterable[int]) -> str:
    """As in "line 3" or "lines 3-5, 9"."""
    unique = sorted(set(numbers))
    ranges = []
    for _, entries in groupby(enumerate(unique), lambda entry: entry[1] - entry[0]):
        run = [number for _, number in entries]
        ranges.append(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]))
    more = " and more" if len(ranges) > _RANGES_SHOWN else ""
    return f"line{'s' if len(unique) > 1 else ''} {', '.join(ranges[:_RANGES_SHOWN])}{more}"
