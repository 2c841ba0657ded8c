"""The id under which the history keeps a test."""

from functools import cache

from skipctl.model.nodeid import Parts, relative_path
from skipctl.results.locating import Located

_from_base = cache(relative_path)


def stored_id(located: Located, base: Parts) -> str:
    """Its path starts from `base` where the file is known, and is otherwise as reported."""
    reported, test, place = located
    if place.is_certain and (path := _from_base(place.parts, base)) != place.shown:
        return f"{path}::{test.qualified_name}" if test.names else path
    return reported
