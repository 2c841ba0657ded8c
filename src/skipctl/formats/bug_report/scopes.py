"""Which tests a statement is about: those of its sentence, row, list or section."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from skipctl.formats.bug_report.document import Line, Section
from skipctl.formats.bug_report.mentions import Mention

_MOST_FOR_ONE_TEST = 32


class Statement(NamedTuple):
    value: str
    line: Line
    column: int = 0
    sentence: int = 0
    is_borrowed: bool = False
    """The report says it of other tests."""


def distinct(statements: Iterable[Statement]) -> list[Statement]:
    first: dict[str, Statement] = {}
    for statement in statements:
        first.setdefault(statement.value, statement)
    return list(first.values())[:_MOST_FOR_ONE_TEST]


def paired(
    mentions: Sequence[Mention], statements: Sequence[Statement]
) -> dict[Mention, list[Statement]]:
    """Where tests and statements take turns, each list has the one that heads it, or follows it."""
    both: list[Mention | Statement] = [*statements, *mentions]
    both.sort(key=lambda entry: (entry.line.number, entry.column))
    lists: list[list[Mention]] = []
    said: list[list[Statement]] = []
    for is_mention, entries in groupby(both, lambda entry: isinstance(entry, Mention)):
        run = list(entries)
        if is_mention:
            lists.append([entry for entry in run if isinstance(entry, Mention)])
        else:
            said.append(distinct(entry for entry in run if isinstance(entry, Statement)))
    if len(lists) < 2 or len(said) < 2:
        return dict.fromkeys(mentions, distinct(statements))
    return {mention: own for tests, own in zip(lists, said, strict=False) for mention in tests}


class Scoped:
    """The statements of one comment, or of the description, handed to its tests.

    A section without tests, such as "Versions", speaks for the section around it.
    """

    def __init__(
        self,
        mentions: Sequence[Mention],
        statements: Iterable[Statement],
        section_of: Callable[[Line], Section] = lambda line: line.section,
    ) -> None:
        self.own: dict[Mention, list[Statement]] = {}
        self.general: list[Statement] = []
        """From the title, and from outside every section that has tests."""
        sentences: dict[tuple[Line, int], list[Mention]] = defaultdict(list)
        inside: dict[Section, list[Mention]] = defaultdict(list)
        for mention in mentions:
            if mention.line.kind != "title":
                sentences[_sentence(mention)].append(mention)
                for section in section_of(mention.line).outwards():
                    inside[section].append(mention)
        beside: dict[tuple[Line, int], list[Statement]] = defaultdict(list)
        held: dict[Section, list[Statement]] = defaultdict(list)
        for statement in statements:
            home = next((s for s in section_of(statement.line).outwards() if s in inside), None)
            if _sentence(statement) in sentences:
                beside[_sentence(statement)].append(statement)
                if home and home.heading == statement.line.text.strip():
                    held[home].append(statement)  # it also heads a list
            elif home is None or statement.line.kind == "title":
                self.general.append(statement)
            else:
                held[home].append(statement)
        for sentence, said in beside.items():
            self.own.update(paired(sentences[sentence], said))
        for section in sorted(held, key=lambda section: -section.level):
            waiting = [mention for mention in inside[section] if mention not in self.own]
            given = paired(waiting, held[section])
            self.own.update(given)
            if not waiting and not section.parent:
                self.general += held[section]
        self.general = distinct(self.general)


def _sentence(entry: Mention | Statement) -> tuple[Line, int]:
    """A row or a list's item is about one thing, however many sentences it has."""
    return entry.line, entry.sentence if entry.line.kind == "prose" else 0
