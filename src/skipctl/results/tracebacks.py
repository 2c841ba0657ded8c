"""From a printed traceback to the text that signatures match: `Type: message`, and its causes."""

import re

from skipctl.rules.signatures import without_repro
from skipctl.support import limits

_HANDLED = "During handling of the above exception"
_CAUSED = "The above exception was the direct cause"
_NATIVE_START = re.compile(r"[A-Za-z_][\w.<>]*(?:: |:?$)")
_GROUP_MARGIN = re.compile(r"^ *[|+] ")


def with_type(message: str) -> str:
    """pytest leaves out the type of a plain assert."""
    return f"AssertionError: {message}" if message.startswith("assert ") else message


class Traceback:
    """Takes the lines of one failure, in pytest's style or in Python's own."""

    def __init__(self) -> None:
        self._chain: list[list[str]] = [[]]
        self._size = 0
        self._is_after_frame = False
        self._is_in_message = False
        self._margin = 0

    def feed(self, line: str) -> None:
        if line.startswith((_HANDLED, _CAUSED)):
            if line.startswith(_HANDLED):
                self._chain, self._size = [], 0
            self._chain.append([])
            self._is_after_frame = self._is_in_message = False
            return
        line = _GROUP_MARGIN.sub("", line)
        if line.startswith("E  ") and not self._is_in_message:
            if not self._chain[-1]:
                self._margin = len(line) - len(line[1:].lstrip())
            self._keep(
                line[self._margin :] if line[1 : self._margin].isspace() else line[1:].lstrip()
            )
        elif line.startswith('  File "') and not self._is_in_message:
            self._is_after_frame = True
        elif self._is_in_message or (self._is_after_frame and _NATIVE_START.match(line)):
            self._is_in_message = True
            self._keep(line)

    def _keep(self, line: str) -> None:
        if self._size < limits.ERROR_CHARACTERS:
            self._chain[-1].append(line)
            self._size += len(line) + 1

    @property
    def error(self) -> str:
        messages = (
            without_repro(with_type("\n".join(_from_type(lines)).strip()))
            for lines in reversed(self._chain)
        )
        return "\n".join(filter(None, messages))


def _from_type(lines: list[str]) -> list[str]:
    """A syntax error shows its source before its type."""
    if lines and lines[0].lstrip().startswith('File "'):
        return [line for line in lines if "Error: " in line][-1:] or lines
    return lines


def error_in(text: str) -> str:
    traceback = Traceback()
    for line in text.split("\n"):
        traceback.feed(line)
    return traceback.error
