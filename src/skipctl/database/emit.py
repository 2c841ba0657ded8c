"""Write YAML as skipctl does: block style, quoted wherever a reader could be in doubt."""

import re
from collections.abc import Mapping
from typing import Any

from skipctl.machine.facts import FACTS

_PLAIN = re.compile(r"[A-Za-z_](?:(?!: | #).)*(?<![: ])")
_OTHER_TYPES = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
# Keys whose values are numbers, booleans or dates to an editor.
_TYPED = {"version", "intermittent", "may_crash", "opened", "expires"}
_TYPED.update(key for key, fact in FACTS.items() if fact.shape == "flag")


def quoted(text: str) -> str:
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    escaped = (
        c if c.isprintable() else {"\n": "\\n", "\t": "\\t"}.get(c) or f"\\U{ord(c):08x}"
        for c in text.replace("\\", "\\\\").replace('"', '\\"')
    )
    return '"' + "".join(escaped) + '"'


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def scalar(value: object, key: str = "", *, flow: bool = False) -> str:
    text = as_text(value)
    if not isinstance(value, str) or (key in _TYPED and re.fullmatch(r"[\w-]+", text)):
        return text
    is_plain = _PLAIN.fullmatch(text) and text.isprintable() and text.lower() not in _OTHER_TYPES
    return text if is_plain and not (flow and re.search(r"[][{},:?]", text)) else quoted(text)


def inline(value: Any, key: str = "") -> str:
    if isinstance(value, Mapping):
        pairs = (f"{scalar(name, flow=True)}: {inline(item, name)}" for name, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return scalar(value, key, flow=True)


def _indented(lines: list[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]


def _fits_literal_block(text: str) -> bool:
    lines = text.split("\n")
    is_clean = all(line.isprintable() and line == line.rstrip() for line in lines)
    return len(lines) > 1 and is_clean and text == text.strip()


def entry_lines(key: str, value: Any) -> list[str]:
    name = scalar(key)
    if isinstance(value, (Mapping, list)):
        if not value:
            return [f"{name}: {inline(value)}"]
        return [f"{name}:", *_indented(block_lines(value))]
    if isinstance(value, str) and _fits_literal_block(value):
        return [f"{name}: |-", *_indented(value.split("\n"))]
    return [f"{name}: {scalar(value, key)}"]


def item_lines(value: Any) -> list[str]:
    if not isinstance(value, (Mapping, list)):
        return [f"- {scalar(value)}"]
    first, *rest = block_lines(value) or [inline(value)]
    return [f"- {first}", *_indented(rest)]


def block_lines(value: Mapping[str, Any] | list[Any]) -> list[str]:
    if isinstance(value, Mapping):
        return [line for key, item in value.items() for line in entry_lines(key, item)]
    return [line for item in value for line in item_lines(item)]


def document(data: Mapping[str, Any]) -> str:
    return "".join(f"{line}\n" for line in block_lines(data))


def bare(values: list[Any]) -> Any:
    """Return a list of one as its value, which reads better and means the same."""
    return values[0] if len(values) == 1 else values
