"""Whether one selector, filter or condition takes in all of another. In doubt, the answer is no."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from skipctl.machine.platforms import PlatformTable
from skipctl.model.nodeid import NodeId
from skipctl.rules.conditions import Condition, facts_in
from skipctl.rules.rules import Rule
from skipctl.rules.ruleset import RuleSet
from skipctl.rules.selectors import Selector, parse_file, parse_selector


def _takes_in(wide: Selector, narrow: Selector) -> bool:
    if wide.regex is not None or narrow.regex is not None:
        return wide == narrow
    if wide.path and not wide.is_folder and narrow.is_folder:
        return False
    # Read as a test, the narrow one has a literal `*`, which only a `*` of the wide one matches.
    return wide.matches(NodeId(narrow.path, narrow.names, narrow.params), ())


def selector_covers(wide: str, narrow: str) -> bool:
    return wide == narrow or _takes_in(parse_selector(wide), parse_selector(narrow))


def filters_cover(
    wide: Mapping[str, Any], narrow: Mapping[str, Any], selectors: Sequence[str] = ()
) -> bool:
    """`selectors` are the narrow side's. Paths in them count as its `files`."""
    files = [parse_file(text) for text in wide.get("files", ())]
    paths = [
        Selector(s.path, is_folder=s.is_folder)
        for s in map(parse_selector, selectors if files else ())
    ]
    is_within_files = any(
        places and all(any(_takes_in(file, place) for file in files) for place in places)
        for places in ([parse_file(text) for text in narrow.get("files", ())], paths)
    )
    limits = [(wide["dtypes"], narrow.get("dtypes"))] if "dtypes" in wide else []
    limits += [
        (values, narrow.get("params", {}).get(name))
        for name, values in wide.get("params", {}).items()
    ]
    return (not files or is_within_files) and all(
        own and set(own) <= set(allowed) for allowed, own in limits
    )


def condition_covers(wide: Condition, narrow: Condition, table: PlatformTable) -> bool:
    """Whether `wide` holds on every machine on which `narrow` does."""

    return all(
        fact.key in narrow and fact.covers(wanted, narrow[fact.key], table)
        for fact, wanted in facts_in(wide)
    )


class Coverers:
    """Finds the rules with a selector that takes in all of a given one."""

    def __init__(self, ruleset: RuleSet) -> None:
        self._by_text: dict[str, list[Rule]] = defaultdict(list)
        for rule in ruleset.rules:
            for text in rule.tests:
                self._by_text[text].append(rule)
        self._ruleset = ruleset

    def of(self, text: str) -> list[Rule]:
        selector = parse_selector(text)
        hits = self._ruleset.candidates(NodeId(selector.path, selector.names, selector.params))
        covering = (hit.rule for hit in hits if selector_covers(hit.selector, text))
        return list(dict.fromkeys([*self._by_text.get(text, ()), *covering]))
