"""Error signatures: the text of a failure, whether `error` matches it, and a stable part of it."""

import re
from collections.abc import Iterable, Sequence

from skipctl.rules import patterns
from skipctl.rules.patterns import REGEX_PREFIX
from skipctl.support import limits
from skipctl.support.text import strip_ansi

_REPRO = "To execute this test, run the following from the base repo dir"
_REPRO_END = "PYTORCH_PRINT_REPRO_ON_FAILURE=0"
_WRAPPER = re.compile(r"(?:Exception: )?Caused by (?:sample|error|reference) input")
_VARYING = re.compile(
    r"""0x[0-9a-fA-F]{9,}  # an address; a short one is a status code
    | (?:(?<=at\ )|(?<=address\ ))0x[0-9a-fA-F]+
    | (?<![\w.])(?:[A-Za-z]:)?[\w.~-]*(?:[/\\][\w.~+-]+){2,}
    | (?<![\w.])/[\w.~+-]+
    | \b(?=[a-f]*\d)[0-9a-f]{8,}(?:-[0-9a-f]{4,})*\b
    | \bgw\d+\b
    | (?<![\w.])[-+]?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?:[a-zA-Z]{1,3})?(?!\w)
    """,
    re.VERBOSE,
)
_EXCEPTION_TYPE = re.compile(r"[\w.]+: ")
_SIGNATURE_CHARACTERS = 160
_WORDS_THAT_IDENTIFY = 4


def without_repro(message: str) -> str:
    """Drop PyTorch's repro command: it holds the test's name, which a signature could match."""
    first, *repros = message.split(_REPRO)
    if not repros:
        return message
    return first.rstrip() + "".join(repro.partition(_REPRO_END)[2] for repro in repros)


def _own_text(error: BaseException) -> str:
    try:
        message = without_repro(strip_ansi(str(error)[: limits.ERROR_CHARACTERS]))
    except Exception:
        message = "<unprintable>"
    kind = type(error)
    lines = [f"{kind.__name__}: {message}" if message else kind.__name__]
    if kind.__module__ not in ("builtins", "__main__"):
        # Logs show the type with its module, and users paste from logs.
        first_line = message.partition("\n")[0]
        lines.append(f"{kind.__module__}.{kind.__qualname__}: {first_line}")
    return "\n".join(lines)


def failure_text(error: BaseException) -> str:
    """Return `Type: message` for an error and its causes. `__context__` was handled: left out."""
    seen: list[BaseException] = []
    waiting = [error]
    while waiting and len(seen) < limits.NESTING:
        current = waiting.pop(0)
        if not any(current is earlier for earlier in seen):
            seen.append(current)
            if current.__cause__ is not None:
                waiting.append(current.__cause__)
            if type(current).__name__.endswith("ExceptionGroup"):
                waiting += getattr(current, "exceptions", ())
    return "\n".join(map(_own_text, seen))


def check_signature(text: str) -> str:
    if text.startswith(REGEX_PREFIX):
        patterns.check_regex(text[len(REGEX_PREFIX) :])
    return text


def signature_matches(signatures: Sequence[str], failure: str) -> bool:
    for text in signatures:
        if text.startswith(REGEX_PREFIX):
            if patterns.compiled(text[len(REGEX_PREFIX) :]).search(failure):
                return True
        elif text in failure:
            return True
    return not signatures  # a rule without `error` accepts any failure


def headline(failure: str) -> str:
    """Return the line that says what went wrong, skipping PyTorch's wrapper."""
    lines = [line.strip() for line in failure.splitlines() if line.strip()]
    if not lines:
        return ""
    if _WRAPPER.match(lines[0]):
        causes = (s for s in lines if _EXCEPTION_TYPE.match(s) and not _WRAPPER.match(s))
        return next(causes, lines[0])
    if len(lines) > 1 and _EXCEPTION_TYPE.fullmatch(f"{lines[0]} "):
        return lines[1]  # NumPy starts its messages on a new line
    return lines[0]


def _fixed_pieces(failure: str) -> list[str]:
    # Where pytest shortens a text depends on the terminal and on -v.
    line = headline(failure).partition("...")[0]
    if len(line) > _SIGNATURE_CHARACTERS:
        line = line[:_SIGNATURE_CHARACTERS].rpartition(" ")[0] or line[:_SIGNATURE_CHARACTERS]
    return _VARYING.split(line)


def cause_of(failure: str) -> str:
    """Return a key that failures with one cause share."""
    return "N".join(_fixed_pieces(failure))


def stable_signature(failure: str) -> str | None:
    """Propose an `error` without the numbers, addresses and paths that vary between runs."""
    pieces = _fixed_pieces(failure)
    lead = pieces[0].rstrip(" ([=:,'\"" if len(pieces) > 1 else " ([=:,")
    words = len(_EXCEPTION_TYPE.sub("", lead, count=1).split())
    has_every_word = words > 1 and not re.search(r"[^\W\d]", "".join(pieces[1:]))
    if len(pieces) == 1 or words >= _WORDS_THAT_IDENTIFY or has_every_word:
        return lead if lead and not lead.startswith(REGEX_PREFIX) else None
    escaped = [re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", piece) for piece in pieces]
    return REGEX_PREFIX + r"\S+".join(escaped).removeprefix(r"\S+").rstrip()


def stable_signatures(failures: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(stable_signature, failures))))
