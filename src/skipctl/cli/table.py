"""Lay out a table as lines of text."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

_GAP = "   "
_WIDEST_COLUMN = 400  # one huge cell must not pad every other row
_NARROWEST_COLUMN = 2  # holds any character


def table_lines(rows: Sequence[Sequence[str]], room: int | None, rule: str) -> Iterator[str]:
    """The first row has the headings. Given the room, cells are folded to fit into it."""
    columns = itertools.zip_longest(*rows, fillvalue="")
    widths = [min(max(map(_width, column)), _WIDEST_COLUMN) for column in columns]
    gaps = len(_GAP) * (len(widths) - 1)
    while room and sum(widths) + gaps > room and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    for number, row in enumerate(rows):
        cells = [_folded(c, w) if room else [c] for c, w in zip(row, widths, strict=False)]
        for parts in itertools.zip_longest(*cells, fillvalue=""):
            yield _GAP.join(map(_padded, parts, widths)).rstrip()
        if number == 0:
            yield rule * (sum(widths) + gaps)


def _width(text: str) -> int:
    """On a terminal, an accent takes no room, and a CJK character or an emoji takes two cells."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in visible)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _folded(text: str, width: int) -> list[str]:
    """Break between words where possible. `textwrap` would count characters, not cells."""
    lines = [""]
    for word in re.findall(r" *[^ ]+", text.rstrip(" ")):
        if lines[-1] and _width(lines[-1] + word) > width:
            lines.append("")
            word = word.lstrip(" ")
        for character in word:
            if _width(lines[-1] + character) > width:
                lines.append("")
            lines[-1] += character
    return lines
