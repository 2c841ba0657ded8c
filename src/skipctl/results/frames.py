"""The frames of a printed traceback, and what they show of how an exception ended."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from skipctl.rules.chains import is_in_handler
from skipctl.support import limits

_NATIVE = re.compile(r'  File "(.+)", line (\d{1,9}), in (\S+)')
_PYTEST = re.compile(r"(\S.*?):(\d{1,9}):(?: in (\S+)| [\w.]*)?")
_DEF = re.compile(r"\s*(?:async )?def (\w+)")
_RAISES = re.compile(r"\s*(?:raise|assert|(?:\w+\.)?fail)\b")
_ASSERTION = re.compile(r"AssertionError\b|Failed: ")
_YIELD = re.compile(r"\s*yield\b")
_LINES_KEPT = 2000


@dataclass
class Frame:
    file: str
    line: int
    function: str
    source: list[str] = field(default_factory=list)
    """The printed lines, which end with the one that was running."""


class Frames:
    """Takes the lines that stand before and after one exception's message."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self._source: list[str] = []
        self._is_source_whole = False
        self._awaits_source = False

    def feed(self, line: str) -> None:
        if line.startswith(("    ", ">   ")) or not line:
            self._read_source(line)
        elif _DEF.match(line):  # JUnit drops the margin of the first line
            self._read_source(f"    {line}")
        elif found := _NATIVE.fullmatch(line) or _PYTEST.fullmatch(line):
            # Only pytest's long style names no function, and has the source before the place.
            names = (name[1] for text in self._source if (name := _DEF.match(text)))
            frame = Frame(found[1], int(found[2]), found[3] or next(names, ""))
            if not found[3] and self._is_source_whole:
                frame.source = self._source
            if len(self.frames) < _LINES_KEPT:
                self.frames.append(frame)
            self._source, self._is_source_whole, self._awaits_source = [], False, bool(found[3])

    def _read_source(self, line: str) -> None:
        if self._awaits_source:
            self.frames[-1].source, self._awaits_source = [line[4:]], False
        elif not self._is_source_whole and len(self._source) < _LINES_KEPT:
            self._source.append(line[4:])
            self._is_source_whole = line.startswith(">")


def was_replaced(text: str, own: Sequence[Frame], later_text: str, later: Sequence[Frame]) -> bool:
    """Whether a `finally` or an `__exit__` replaced an error, and no `except` handled it."""
    # Code seldom handles a failed assertion, unless to fail in other words.
    guess = bool(_ASSERTION.match(text)) and not _ASSERTION.match(later_text)
    if not own:
        return guess and not later
    stop = own[0]
    same = (f for f in reversed(later) if f.function == stop.function and _is_one_file(f, stop))
    went_on = next(same, None)
    if went_on is None or went_on.line == stop.line:
        return False
    if went_on.line < stop.line:
        return not _is_handled_in_generator(later[later.index(went_on) + 1 :])  # back at a `with`
    span = went_on.line - stop.line + 1
    source = went_on.source if len(went_on.source) >= span else _source_on_disk(went_on)
    if source:
        return not is_in_handler(source[-span:])
    return guess and not any(map(_RAISES.match, went_on.source[-1:]))


def _is_handled_in_generator(frames: Sequence[Frame]) -> bool:
    """pytest cuts the frame of a `@contextmanager` from the error that was thrown into it."""
    if len(frames) < 2 or not frames[0].file.endswith("contextlib.py"):
        return False
    generator = frames[1]
    source = _source_on_disk(generator) or generator.source
    yields = [index for index, line in enumerate(source) if _YIELD.match(line)]
    if yields:
        return is_in_handler(source[yields[-1] :])
    return any(map(_RAISES.match, source[-1:]))


def _is_one_file(a: Frame, b: Frame) -> bool:
    """Around a group, pytest mixes its relative paths with Python's absolute ones."""
    return a.file.endswith(b.file) or b.file.endswith(a.file)


def _source_on_disk(frame: Frame) -> list[str]:
    """The short styles print one line. The file has the rest, if that line is still in place."""
    lines = _read_source(frame.file, Path.cwd())[: frame.line]
    if len(lines) == frame.line and [lines[-1].strip()] == [s.strip() for s in frame.source[-1:]]:
        return lines
    return []


@lru_cache(maxsize=16)
def _read_source(name: str, folder: Path) -> list[str]:
    if not name.endswith(".py") or name.replace("\\", "/").startswith("//"):  # a network share
        return []
    path = folder / name
    try:
        if path.is_file() and path.stat().st_size <= limits.REPORT_BYTES:
            return path.read_text("utf-8", "replace").split("\n")
    except (OSError, ValueError):
        pass
    return []
