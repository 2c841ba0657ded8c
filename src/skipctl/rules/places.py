"""Selectors filed by the path and the names that they spell out in full."""

from collections.abc import Iterable
from itertools import takewhile

from skipctl.model.nodeid import Parts
from skipctl.rules.selectors import Selector

# Plain data, for the cache. A shape is the length of a path, whether it is a folder's, and the
# length of a chain of names; under it, the numbers of the selectors by their path and names.
Places = dict[tuple[int, bool, int], dict[tuple[Parts, Parts], list[int]]]


def _literal_start(parts: Parts) -> Parts:
    return tuple(takewhile(lambda part: "*" not in part, parts))


def file_by_place(selectors: Iterable[tuple[int, Selector]]) -> Places:
    places: Places = {}
    for number, selector in selectors:
        path, is_folder = _literal_start(selector.path), selector.is_folder
        if path != selector.path:
            end = _literal_start(selector.path[::-1])[::-1]
            path, is_folder = (end, is_folder) if len(end) >= len(path) else (path, True)
        names = _literal_start(selector.names)
        shape = len(path), is_folder, len(names)
        places.setdefault(shape, {}).setdefault((path, names), []).append(number)
    return places


def _runs(parts: Parts, size: int) -> list[Parts]:
    if not size:
        return [()]
    return [parts[start : start + size] for start in range(len(parts) - size + 1)]


def found_at(places: Places, path: Parts, names: Parts = ()) -> list[int]:
    """Return the selectors that may match a test. No other does."""
    found: list[int] = []
    for (path_size, is_folder, names_size), numbers in places.items():
        for own_path in _runs(path if is_folder else path[-path_size:], path_size):
            for own_names in _runs(names, names_size):
                found += numbers.get((own_path, own_names), ())
    return found
