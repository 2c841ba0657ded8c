"""Text from a stream that could not hold it, as Windows' cp1252 cannot hold most symbols.

Python then prints a character as its escape. pytest escapes the whole line instead, with its
backslashes, colours and line breaks. A message may also hold such escapes of its own, so no
reading is certain.
"""

import re

_WIDE = r"\\(?:u(?!00)[\da-f]{4}|U00(?:0[\da-f]|10)[\da-f]{4})"
_ESCAPE = rf"{_WIDE}|\\x[\da-f]{{2}}|\\[\\nrt]"
# Left as they are: bytes, the character that a UnicodeError names, and paths.
_LITERAL = r"""\bb'(?:[^'\\\n]|\\.)*'|\bcharacter '\S+'|\b[A-Za-z]:\\(?!\\)\S*|\\x86|\\\\"""
_CHARACTER = rf"{_LITERAL}|({_WIDE}|\\x[89a-f][\da-f])"


def _character(found: re.Match[str]) -> str:
    if not found[1]:
        return found[0]
    code = int(found[1][2:], 16)
    # Up to 0x9f these are no characters, but bytes of cp1252: its dashes and quotes.
    character = bytes([code]).decode("cp1252", "ignore") if code < 0xA0 else chr(code)
    return character if character and character.isprintable() else found[0]


def with_characters(text: str) -> str:
    """Undo the escapes of printable characters that are not ASCII, and no others."""
    return re.sub(_CHARACTER, _character, text) if "\\" in text else text


def as_pytest_meant(line: str) -> str:
    """Undo pytest's escaping of a whole line, if the line can be the result of that."""
    if "\\" not in line or not line.isascii() or "\\" in re.sub(_ESCAPE, "", line):
        return line
    return line if with_characters(line) == line else line.encode().decode("unicode_escape")


def unescaped(text: str) -> str:
    """Return the likeliest reading of a message."""
    if "\\" not in text:
        return text
    lines = []
    for line in text.split("\n"):
        is_whole = re.search(_WIDE, line) and not re.search(r"\b[A-Za-z]:\\(?!\\)", line)
        meant = as_pytest_meant(line) if is_whole else line
        lines.append(with_characters(line) if meant == line else meant)
    return "\n".join(lines)
