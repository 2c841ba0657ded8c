"""Commands that are printed for a person to paste."""

import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _for_windows(word: str) -> str:
    """cmd and PowerShell both read double quotes. Only PowerShell can quote every word."""
    if re.fullmatch(r"[\w+=:./-]+", word) and not re.match(r"-[^-].*[.:]", word):
        return word
    if re.search('["$`%\u201c-\u201e]', word):
        return quote_for_powershell(word)
    return '"' + re.sub(r"\\+$", r"\g<0>\g<0>", word) + '"'


def quote_for_powershell(word: str) -> str:
    # PowerShell also takes typographic quotes as quotes.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
