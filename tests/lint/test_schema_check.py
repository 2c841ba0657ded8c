"""lint's own check of the published schemas, against the jsonschema library."""

import random

import jsonschema
import pytest

from skipctl.database.schema import json_schema
from skipctl.features.lint.editor import resolved_schema
from skipctl.features.lint.schema_check import LIMITS, rejected

KINDS = pytest.mark.parametrize("kind", ["issue", "config"])
STRUCTURE = {"type", "anyOf", "items", "properties", "additionalProperties"}
PROSE = {"$schema", "title", "description", "examples"}
VALUES = [None, True, -1, 0, 1, 1.0, 2.5, 1e9, "", "a", "linux", "skip", "2026-01-02", [], {}]


def parts(schema):
    yield schema
    inner = [*schema.get("anyOf", []), *schema.get("properties", {}).values()]
    inner += [schema.get(key) for key in ("items", "additionalProperties", "propertyNames")]
    for part in filter(None, inner):
        yield from parts(part)


@KINDS
def test_the_schemas_use_nothing_that_the_check_lacks(kind):
    for part in parts(resolved_schema(kind)):
        assert part.keys() <= LIMITS.keys() | STRUCTURE | PROSE
        if "anyOf" in part:
            assert part.keys() - PROSE == {"anyOf"}
            named = [form["type"] for form in part["anyOf"]]
            types = [t for name in named for t in ([name] if isinstance(name, str) else name)]
            assert len(types) == len({t.replace("integer", "number") for t in types})


def nearly_right(schema, chance):
    form = chance.choice(schema.get("anyOf", [schema]))
    if chance.random() < 0.9 and form.get("type") == "array":
        return [nearly_right(form["items"], chance) for _ in range(chance.randrange(3))]
    if chance.random() < 0.9 and form.get("type") == "object":
        known = form.get("properties") or {"": {}, "name": form["additionalProperties"]}
        keys = [*form.get("required", []), *chance.choices([*known, "odd"], k=chance.randrange(3))]
        return {k: nearly_right(known.get(k, {}), chance) for k in keys if chance.random() < 0.9}
    return chance.choice(VALUES)


def places(errors):
    """Within `anyOf`, only the errors of the form whose type fits."""
    for error in errors:
        unfit = {e.schema_path[0] for e in error.context if e.validator == "type" and not e.path}
        inner = [e for e in error.context if e.schema_path[0] not in unfit]
        yield from places(inner) if inner else [tuple(error.absolute_path)]


@KINDS
def test_the_same_values_are_rejected(kind):
    chance, schema = random.Random(0), resolved_schema(kind)
    cases = [(json_schema(kind), schema)] * 200 + [(part, part) for part in parts(schema)] * 15
    for published, resolved in cases:
        value = nearly_right(resolved, chance)
        errors = jsonschema.Draft7Validator(published).iter_errors(value)
        assert rejected(value, resolved).keys() == set(places(errors)), (value, resolved)
