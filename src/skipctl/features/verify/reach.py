"""Which selectors may select tests in a file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from skipctl.model.nodeid import Parts
from skipctl.rules.places import file_by_place, found_at
from skipctl.rules.rules import Rule
from skipctl.rules.selectors import Selector, parse_file, parse_selector

RuleSelector = tuple[Rule, str]


@dataclass(eq=False)
class Area:
    """The selectors that have the same path and the same `files`."""

    path: Selector
    rule: Rule
    selectors: list[RuleSelector] = field(default_factory=list)

    @property
    def is_everywhere(self) -> bool:
        return not self.path.path and not self.rule.files

    def holds(self, file: Parts) -> bool:
        return self.path.matches_path(file, self.rule.issue.root) and self.rule.allows_file(file)


class Reach:
    def __init__(self, selectors: Iterable[RuleSelector]) -> None:
        areas: dict[object, Area] = {}
        for rule, text in selectors:
            selector = parse_selector(text)
            path = Selector(selector.path, is_folder=selector.is_folder)
            area = areas.setdefault((path, tuple(rule.files)), Area(path, rule))
            area.selectors.append((rule, text))
        self._areas = list(areas.values())
        self._places = file_by_place(
            (number, path) for number, area in enumerate(self._areas) for path in _bounds(area)
        )

    def of(self, file: Parts) -> list[Area]:
        areas = (self._areas[number] for number in sorted(set(found_at(self._places, file))))
        return [area for area in areas if area.holds(file)]


def _bounds(area: Area) -> list[Selector]:
    if area.path.path or not area.rule.files:
        return [area.path]
    return list(map(parse_file, area.rule.files))


def by_ending(files: Iterable[Parts]) -> dict[Parts, list[Parts]]:
    """File each path under every path that would select it."""
    found = defaultdict(list)
    for file in files:
        for start in range(len(file)):
            found[file[start:]].append(file)
    return dict(found)
