"""A known issue while it is being edited: its plain data, and the rules that the data means."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from skipctl.database.emit import bare
from skipctl.database.fields import as_list
from skipctl.database.loading import Database, compile_rule
from skipctl.edit.authoring import Data, add_rules, as_written
from skipctl.rules.conditions import Condition
from skipctl.rules.rules import Issue, Rule


@dataclass
class Edit:
    issue: str
    kind: str
    description: str
    tests: list[str]
    targets: list[str]
    proofs: list[dict[str, Any]] = field(default_factory=list)
    """For each machine: its facts, and how many runs passed."""


def machine_part(condition: Condition) -> Data:
    return {key: value for key, value in condition.items() if key != "tests"}


def drop(holder: Data, key: str, meanings: Sequence[Any], dropped: Container[Any]) -> None:
    """Drop a list's items by what they mean, leaving the others spelled as they were."""
    pairs = zip(as_list(holder.get(key)), meanings, strict=True)
    holder[key] = [item for item, meaning in pairs if meaning not in dropped]
    if not holder[key]:
        del holder[key]


class Draft:
    def __init__(self, database: Database, issue: Issue) -> None:
        self._vocabulary = database.vocabulary
        self.issue = replace(issue)
        self.data: Data = database.documents[issue.id].root.plain()
        self.data["rules"] = as_list(self.data.get("rules"))
        self.edits: list[Edit] = []
        self.rules: list[Rule] = list(issue.rules)

    def refresh(self) -> None:
        """Drop rules that have lost their tests, and compile the rest."""
        self.data["rules"] = [rule for rule in self.data["rules"] if rule.get("tests")]
        self.rules = [self.compile(data, index) for index, data in enumerate(self.data["rules"])]

    def compile(self, data: Data, index: int = 0) -> Rule:
        return compile_rule(self.issue, index, data, self._vocabulary)

    def data_of(self, rule: Rule) -> Data:
        data: Data = self.data["rules"][rule.index]
        return data

    def add_rule(self, rule: Data) -> None:
        add_rules(self.issue, self.data, [rule], self._vocabulary)

    def exempt(self, rule: Rule, machines: Condition, tests: Iterable[str] | None) -> None:
        """Add an exception, merged with any for the same machines. None: all of the rule's
        tests.
        """
        data = self.data_of(rule)
        entries = as_list(data.get("unless"))
        meanings = self.compile({**data, "tests": "any"}).unless
        entry = next(
            (e for e, c in zip(entries, meanings, strict=True) if machine_part(c) == machines), None
        )
        if entry is None:
            entry = {**as_written(machines), "tests": []}
            data["unless"] = bare([*entries, entry])
        if tests is None:
            entry.pop("tests", None)
        elif "tests" in entry:
            entry["tests"] = list(dict.fromkeys([*as_list(entry["tests"]), *tests]))

    def drop_exceptions(self, rule: Rule, is_dropped: Callable[[Data, str | None], bool]) -> None:
        """Drop exempted selectors, or with None whole mappings, by their machines."""
        data = self.data_of(rule)
        kept = []
        for entry, meaning in zip(
            as_list(data.get("unless")), self.compile({**data, "tests": "any"}).unless, strict=True
        ):
            machines = machine_part(meaning)
            if "tests" in meaning:
                dropped = {text for text in meaning["tests"] if is_dropped(machines, text)}
                drop(entry, "tests", meaning["tests"], dropped)
                kept += [entry] if "tests" in entry else []
            elif not is_dropped(machines, None):
                kept.append(entry)
        data["unless"] = bare(kept)
        if not kept:
            del data["unless"]
