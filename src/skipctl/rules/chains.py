"""Chained and grouped exceptions, live or printed: which separate errors does a failure hold?"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from skipctl.model.outcome import join_errors

_NOT_AN_ERROR = re.compile(
    r"(?:[\w.]+\.)?(?:Skipped|SkipTest|XFailed|GeneratorExit|StopIteration|CancelledError)\b"
)
# pytest.raises and assertRaisesRegex, whose `__exit__` reports on the error that it caught.
WRONG_MESSAGE = re.compile(r'AssertionError: (?:Regex pattern |".*?" does not match ")')
_EXCEPT = re.compile(r"\s*except\b")
_SHORTEST_QUOTE = 10
_WRAPPER_CHARACTERS = 4096


@dataclass
class Link:
    """One exception of a chain. A chain lists the exception that was raised last first."""

    text: str
    role: str = "cause"
    """To the link before it: its `cause`, or an error that it `handled` or `replaced`."""
    members: list[list[Link]] = field(default_factory=list)


def chain_text(chain: Sequence[Link]) -> str:
    return join_errors(_errors(chain, ""))


def _errors(chain: Sequence[Link], wrappers: str) -> Iterator[str]:
    runs: list[list[Link]] = []
    for link in chain:
        if link.role == "cause" and runs:
            runs[-1].append(link)
        else:
            runs.append([link])
    for index, run in enumerate(runs):
        if index and run[0].role == "handled":
            continue
        text = "\n".join(filter(None, [*(link.text for link in run), wrappers]))
        members = [member for link in run for member in link.members]
        # A member comes before what wraps it, since the first line gives the signature.
        for member in members:
            yield from _errors(member, text[:_WRAPPER_CHARACTERS])
        if text and not members:
            yield text


def is_accounted_for(earlier: str, later: str) -> bool:
    """Whether an exception adds nothing to the one that followed it, wherever that was raised."""
    message = earlier.partition("\n")[0].partition(": ")[2]
    is_quoted = len(message) >= _SHORTEST_QUOTE and message in later
    return is_quoted or bool(_NOT_AN_ERROR.match(earlier) or WRONG_MESSAGE.match(later))


def is_in_handler(lines: Sequence[str]) -> bool:
    """Whether the last line is in an `except` clause that begins after the first line.

    It goes by indentation, since a traceback prints only a part of the function.
    """
    outermost, depth = "", None
    for line in reversed(lines[1:]):
        code = line.lstrip()
        # A closing bracket ends a header that began on an earlier line.
        if depth is not None and (not code or code.startswith(("#", ")", "]"))):
            continue
        indent = len(line) - len(code)
        if depth is None or indent < depth:
            if _EXCEPT.match(line):
                outermost, depth = line, indent
            elif depth is None or code.partition("#")[0].rstrip().endswith(":"):
                outermost, depth = line, indent
    return bool(_EXCEPT.match(outermost))
