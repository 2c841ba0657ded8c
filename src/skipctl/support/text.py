"""Small helpers for text that people read."""

import re
import unicodedata

_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([A-Z0-9])")
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A CI runner obeys "::name" at the start of a line, and "##[name]" anywhere in one.
_RUNNER_COMMAND = re.compile(r"^(\s*:)(?=:)|(#)(?=#(?:vso)?\[)")


def strip_ansi(text: str) -> str:
    return _ANSI.sub("", text) if "\x1b" in text else text


def strip_paste_artifacts(text: str) -> str:
    """Remove what copying from a terminal or a web page leaves in text."""
    return strip_ansi(text).replace("\xa0", " ").replace("\0", "")


def one_line(text: str) -> str:
    """Make text inert on a terminal and in a CI log: one line, with no control character."""
    visible = _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
    return _RUNNER_COMMAND.sub(lambda found: found[0] + "\\", visible)


def safe_lines(text: str) -> str:
    """Like `one_line`, for text whose line breaks are meant."""
    return "\n".join(one_line(line.expandtabs()) for line in re.split(r"\r?\n", text))


def markdown(text: str) -> str:
    """Escape text so that Markdown shows it as written, and mentions nobody."""
    escaped = re.sub(r"([\\`*_{}\[\]()#!|~$])", r"\\\1", one_line(text))
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("@", "@&#8203;")):
        escaped = escaped.replace(character, entity)
    return escaped


def markdown_code(text: str) -> str:
    """Return a code span that the text cannot close. Not for table cells."""
    flat = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", flat)), default=0))
    return f"{fence} {flat} {fence}" if "`" in flat else f"`{flat}`"


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def slug(text: str, width: int = 60) -> str:
    """Return a file name made of the first words of the text."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(c)
    )
    words = re.sub(r"[^a-z0-9]+", "-", letters).strip("-")
    return words if len(words) <= width else words[: width + 1].rpartition("-")[0] or words[:width]


def parse_seconds(text: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smh]?)", text.strip().lower())
    if not found:
        raise ValueError("write it like 90s, 45m or 2h")
    return float(found[1]) * {"": 1, "s": 1, "m": 60, "h": 3600}[found[2]]
