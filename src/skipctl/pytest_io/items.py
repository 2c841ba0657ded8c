"""Read a pytest item's identity, whatever the rootdir and the working directory are."""

from functools import partial

import pytest

from skipctl.model.dtypes import dtypes_in_value
from skipctl.model.nodeid import Arguments, NodeId, Parts, path_parts, split_names

_VALUE_CHARACTERS = 1000


def _as_text(value: object) -> str:
    try:
        return (value.__name__ if isinstance(value, type) else str(value))[:_VALUE_CHARACTERS]
    except Exception:
        return f"<{type(value).__name__}>"


def _is_costly_to_print(value: object) -> bool:
    """Printing a tensor reads it from the device."""
    return (
        hasattr(type(value), "shape")
        and hasattr(type(value), "device")
        and not hasattr(value, "is_integer")
    )


def _arguments(item: pytest.Item) -> Arguments:
    values = getattr(getattr(item, "callspec", None), "params", {})
    return Arguments(
        {name: _as_text(value) for name, value in values.items() if not _is_costly_to_print(value)},
        frozenset().union(*map(dtypes_in_value, values.values())),
    )


class Identifier:
    """Items come grouped by parent, so the last parent's path and names are kept."""

    def __init__(self) -> None:
        self._parent: object = None
        self._path: Parts = ()
        self._names: Parts = ()

    def scope(self, item: pytest.Item) -> NodeId:
        """Return the file and the classes that hold an item."""
        self._parent = item.parent
        self._path = path_parts(str(item.path))
        chain = item.listchain()[:-1]
        files = [index for index, node in enumerate(chain) if isinstance(node, pytest.File)]
        self._names = tuple(node.name for node in chain[files[-1] + 1 :]) if files else ()
        return NodeId(self._path, self._names)

    def __call__(self, item: pytest.Item) -> NodeId:
        if item.parent is not self._parent:
            self.scope(item)
        name = item.name
        if name[-1:] != "]" and "::" not in name:
            return NodeId(self._path, (*self._names, name))
        names, params = split_names("::".join((*self._names, name)))
        return NodeId(self._path, names, params, partial(_arguments, item))
