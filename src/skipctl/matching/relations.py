"""Whether one selector, filter or condition takes in all of another. In doubt, the answer is no."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from skipctl.machine.platforms import PlatformTable
from skipctl.matching.conditions import Condition
from skipctl.matching.nodeid import NodeId
from skipctl.matching.selectors import Selector, parse_file, parse_selector


def _takes_in(wide: Selector, narrow: Selector) -> bool:
    if wide.regex is not None or narrow.regex is not None:
        return wide == narrow
    if wide.path and not wide.is_folder and narrow.is_folder:
        return False
    # Read as a test, the narrow one has a literal `*`, which only a `*` of the wide one matches.
    return wide.matches(NodeId(narrow.path, narrow.names, narrow.params), ())


def selector_covers(wide: str, narrow: str) -> bool:
    return wide == narrow or _takes_in(parse_selector(wide), parse_selector(narrow))


def filters_cover(wide: Mapping[str, Any], narrow: Mapping[str, Any]) -> bool:
    if not wide.keys() <= narrow.keys():
        return False
    files = [parse_file(text) for text in wide.get("files", ())]
    params = narrow.get("params", {})
    return (
        (
            not files
            or all(any(_takes_in(f, parse_file(text)) for f in files) for text in narrow["files"])
        )
        and ("dtypes" not in wide or set(narrow["dtypes"]) <= set(wide["dtypes"]))
        and all(
            name in params and set(params[name]) <= set(values)
            for name, values in wide.get("params", {}).items()
        )
    )


def condition_covers(wide: Condition, narrow: Condition, table: PlatformTable) -> bool:
    """Whether `wide` holds on every machine on which `narrow` does."""

    def key_covers(key: str) -> bool:
        if key == "platform":
            return all(not set(table.lineage(word)).isdisjoint(wide[key]) for word in narrow[key])
        if key in ("os", "tags"):
            return set(narrow[key]) <= set(wide[key])
        return bool(wide[key] == narrow[key])

    return all(key in narrow and key_covers(key) for key in wide if key != "tests")
