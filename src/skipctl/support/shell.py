"""Commands that are printed for a person to paste."""

import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _for_windows(word: str) -> str:
    """cmd and PowerShell both read double quotes. Only PowerShell can quote every word."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    if re.search(r'["$`%!\u201c-\u201e]|\\$', word):
        return quote_for_powershell(word)
    return f'"{word}"'


def quote_for_powershell(word: str) -> str:
    # PowerShell also takes typographic quotes as quotes.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
