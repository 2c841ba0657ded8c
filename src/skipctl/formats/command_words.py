"""The words of a line that holds test ids, as written for a POSIX shell, cmd or an options file.

`shlex` will not do: it drops the backslashes of Windows paths, and cuts an unquoted id at a space
or a `#` in its parameters.
"""

import heapq
import re
from typing import NamedTuple

_CONTINUATION = re.compile(r"[\\^`](?=\s*$|\s+#)")
_COMMENT_LINE = re.compile(r"\s*(?:@?rem(?:\s|$)|::(?:\s|$)|;)", re.IGNORECASE)
_BETWEEN_WORDS = re.compile(r"(?:[\s,]|[\[(](?=\s|[\"'-]|$)|[\])](?=[\s,]|$))*")
_QUOTED = re.compile(r"'([^']*)'|\"((?:[^\"\\]|\\.)*)\"")
_ESCAPED = re.compile(r"\\([\[\]()#'\"]| (?!\s*#))")
_END_OF_WORD = re.compile(r"[,;]?(?:\s|$)|[,;]?[\\^`]\s*$")


class Line(NamedTuple):
    words: list[str]
    comment: str | None = None
    goes_on: bool = False


def split_line(text: str) -> Line:
    """Raise ValueError if a quote is not closed."""
    if found := _COMMENT_LINE.match(text):
        return Line([], text[found.end() :].strip())
    words: list[str] = []
    place, goes_on = 0, False
    ends = _ends_of_parameters(text)
    while True:
        if between := _BETWEEN_WORDS.match(text, place):
            place = between.end()
        if place == len(text):
            return Line(words, None, goes_on)
        if text[place] == "#":
            return Line(words, text[place:].strip("# \t"), goes_on)
        if text.startswith("`#", place):  # a shell's only comment inside a command
            comment, _, rest = text[place + 2 :].partition("`")
            return Line(words, comment.strip(), bool(rest.strip()))
        if _CONTINUATION.match(text, place):
            place, goes_on = place + 1, True
        else:
            word, place = _word(text, place, ends)
            words.append(word)


def _word(text: str, place: int, ends: dict[int, int]) -> tuple[str, int]:
    word, is_quoted = "", False
    while place < len(text) and not text[place].isspace():
        character = text[place]
        if _CONTINUATION.match(text, place) and (is_quoted or "::" in word or word.endswith(".py")):
            break  # after anything else, a backslash ends a folder's name
        if character in ",;" and (is_quoted or _END_OF_WORD.match(text, place)):
            return word, place + 1
        if is_quoted and character in "])":
            return word, place + 1
        if character in "'\"":
            quoted = _QUOTED.match(text, place)
            if quoted is None:
                raise ValueError(f"its {character} is not closed on this line")
            word += quoted[1] or (quoted[2] or "").replace('\\"', '"')
            place, is_quoted = quoted.end(), True
        elif escaped := _ESCAPED.match(text, place):
            word += escaped[1]
            place = escaped.end()
        else:
            end = ends.get(place, place + 1)
            word += text[place:end]
            place = end
    return word, place


def _ends_of_parameters(text: str) -> dict[int, int]:
    """Map each `[` to a `]` that ends a word: the one that balances it, else the first."""
    ends: dict[int, int] = {}
    endless: list[int] = []
    unbalanced: list[tuple[int, int]] = []  # a heap, the deepest first
    depth = 0
    for found in re.finditer(r"[\[\]]|\s--deselect\b", text):
        if found[0] == "[":
            endless.append(found.start())
            heapq.heappush(unbalanced, (-depth, found.start()))
            depth += 1
        elif found[0] != "]":
            endless, unbalanced = [], []
        else:
            depth -= 1
            if _END_OF_WORD.match(text, found.end()):
                while unbalanced and -unbalanced[0][0] >= depth:
                    endless.append(heapq.heappop(unbalanced)[1])
                ends.update(dict.fromkeys(endless, found.end()))
                endless = []
    return ends
