"""The numbers on the page. The unit is tests where an inventory has them, and else selectors."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from skipctl.database.compiled import Catalog
from skipctl.database.inventory import Inventory
from skipctl.machine.facts import Machine
from skipctl.model.nodeid import NodeId
from skipctl.rules.machines import machines_named
from skipctl.rules.rules import ACTIONS, Issue, Rule
from skipctl.rules.selectors import parse_selector

_AGES = {"under 30 days": 30, "1 to 3 months": 91, "3 to 12 months": 365, "over a year": 10**6}
_NO_DTYPE, _NO_DATE = "no dtype", "no date"


@dataclass
class Cell:
    actions: set[str] = field(default_factory=set)
    items: set[object] = field(default_factory=set)

    @property
    def action(self) -> str:
        return min(self.actions, key=ACTIONS.index)


def _selected(
    catalog: Catalog, inventory: Inventory
) -> Iterator[tuple[object, frozenset[str], Rule, NodeId]]:
    """Yield each test or selector with its dtypes, a rule that lists it, and its id."""
    if inventory:
        for text, test in inventory.items():
            for ruleset in catalog.rulesets:
                yield from ((text, test.dtypes, rule, test) for rule in ruleset.select(test))
        return
    for rule in catalog.rules:
        for text in rule.tests:
            selector = parse_selector(text)
            names = tuple(name.strip("*") for name in selector.names)
            test = NodeId(selector.path, names, selector.params)
            yield (text, *rule.files), frozenset(rule.dtypes) or test.dtypes, rule, test


class Figures:
    def __init__(
        self, catalog: Catalog, inventory: Inventory, added: Mapping[str, datetime.date]
    ) -> None:
        self.targets: Mapping[str, Machine] = catalog.targets or machines_named(
            catalog.rules, catalog.table
        )
        self.unit = "test" if inventory else "selector"
        self.cells: dict[Issue, dict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
        self.ages = {issue: _age(issue, added) for issue in catalog.issues}
        by_platform: dict[str, set[object]] = {
            m.platform or "any": set() for m in self.targets.values()
        }
        dtypes_of: dict[object, frozenset[str]] = {}
        oldest: dict[object, int] = {}
        matchers = {name: catalog.matcher(machine) for name, machine in self.targets.items()}
        for item, dtypes, rule, test in _selected(catalog, inventory):
            for name, matcher in matchers.items():
                if not matcher.applies(rule, test):
                    continue
                self.cells[rule.issue][name].actions.add(rule.action)
                self.cells[rule.issue][name].items.add(item)
                if rule.action != "workaround":
                    by_platform[self.targets[name].platform or "any"].add(item)
                    dtypes_of[item] = dtypes | dtypes_of.get(item, frozenset())
                    age = self.ages[rule.issue]
                    oldest[item] = max(oldest.get(item, -1), -1 if age is None else age)
        self.total = len(oldest)
        sizes = Counter({name: len(items) for name, items in by_platform.items()})
        self.by_platform = sizes.most_common()
        self.by_dtype = Counter(
            name for names in dtypes_of.values() for name in sorted(names) or [_NO_DTYPE]
        ).most_common()
        bands = Counter(
            _NO_DATE if days < 0 else next(n for n, most in _AGES.items() if days < most)
            for days in oldest.values()
        )
        self.by_age = [(name, bands[name]) for name in _AGES]
        if bands[_NO_DATE]:
            self.by_age.append((_NO_DATE, bands[_NO_DATE]))


def _age(issue: Issue, added: Mapping[str, datetime.date]) -> int | None:
    day = datetime.date.fromisoformat(issue.opened) if issue.opened else added.get(issue.id)
    return None if day is None else max((datetime.date.today() - day).days, 0)
