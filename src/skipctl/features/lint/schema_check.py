"""Find the values that a JSON Schema rejects. It knows just the keywords that ours use."""

import re
from collections.abc import Callable, Iterator
from typing import Any

Place = tuple[str | int, ...]

_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
# For each keyword: the type that it restricts, and whether a value meets it.
LIMITS: dict[str, tuple[str | None, Callable[[Any, Any], Any]]] = {
    "const": (None, lambda value, only: value == only and _type(value) == _type(only)),
    "enum": (None, lambda value, words: value in words),
    "minimum": ("number", lambda value, least: value >= least),
    "exclusiveMinimum": ("number", lambda value, bound: value > bound),
    "maximum": ("number", lambda value, most: value <= most),
    "minLength": ("string", lambda value, least: len(value) >= least),
    "pattern": ("string", lambda value, pattern: re.search(pattern, value)),
    "minItems": ("array", lambda value, least: len(value) >= least),
    "minProperties": ("object", lambda value, least: len(value) >= least),
    "required": ("object", lambda value, keys: value.keys() >= set(keys)),
    "propertyNames": ("object", lambda value, names: not any(rejected(k, names) for k in value)),
}


def rejected(value: Any, schema: dict[str, Any]) -> dict[Place, Any]:
    """The schema's references must have been resolved."""
    return dict(_rejected(value, schema, ()))


def _rejected(value: Any, schema: dict[str, Any], place: Place) -> Iterator[tuple[Place, Any]]:
    # Under "one value or a list", follow the form that was written. No two forms share a type.
    form = next((f for f in schema.get("anyOf", [schema]) if _has_type(value, f)), None)
    if form is None:
        yield place, value
        return
    limits = ((*LIMITS[keyword], limit) for keyword, limit in form.items() if keyword in LIMITS)
    if any(kind in (None, _type(value)) and not test(value, limit) for kind, test, limit in limits):
        yield place, value
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _rejected(item, form.get("items", {}), (*place, index))
    if isinstance(value, dict):
        for key, item in value.items():
            inner = form.get("properties", {}).get(key, form.get("additionalProperties", {}))
            if inner is False:
                yield place, value
            else:
                yield from _rejected(item, inner, (*place, key))


def _type(value: Any) -> str:
    return _TYPES[type(value)]


def _has_type(value: Any, schema: dict[str, Any]) -> bool:
    wanted = schema.get("type", _type(value))
    if wanted == "integer":
        return _type(value) == "number" and value % 1 == 0
    return _type(value) in ([wanted] if isinstance(wanted, str) else wanted)
