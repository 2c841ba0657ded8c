"""The errors that a bug report quotes, and which of them is a test's own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from skipctl.formats.bug_report.mentions import Mention
from skipctl.formats.bug_report.prose import Line, Report
from skipctl.results.logs import FATAL
from skipctl.results.tracebacks import with_type
from skipctl.rules.signatures import cause_of

_EXCEPTION = re.compile(
    r"""(["'`]?)\b((?:[a-z_][\w.]{0,80}\.)?(?:[A-Z]\w{0,80})?"""
    r"(?:Error|Exception|Failed|Failure): \S.*)"
)
_NOT_THE_CAUSE = re.compile(
    r"Caused by (?:sample|error|reference) input|^Error: Process completed|^Failure: "
)
_END_OF_A_QUOTATION = re.compile(r"""["`]|\.(?: |$)| \(""")
_SHORTENED = "..."


class Quoted(NamedTuple):
    line: int
    text: str


def _error_on(line: Line) -> str | None:
    text = line.text
    if fatal := FATAL.search(text):
        has_detail = ":" in fatal[0] or fatal[0].startswith("+")
        return _END_OF_A_QUOTATION.split(fatal[0])[0] if has_detail else "Segmentation fault"
    if "crashed while running" in text:
        return text.strip()
    if text.startswith("E   ") and text[1:].lstrip().startswith("assert "):
        return with_type(text[1:].strip())
    found = _EXCEPTION.search(text)
    if not found or _NOT_THE_CAUSE.search(found[2]):
        return None
    quote, message = found.groups()
    if message.startswith("Error: ") and (inner := _EXCEPTION.search(message, 1)):
        quote, message = inner.groups()  # the first was only a label
    if quote and quote in message:
        message = message.rpartition(quote)[0]
    is_in_a_table = "|" in text[: found.start()]
    return message.split(" | ")[0].strip(" |") if is_in_a_table else message.strip()


def errors_in(report: Report) -> list[Quoted]:
    return [
        Quoted(number, error)
        for number, line in enumerate(report.lines)
        if not line.is_dump and (error := _error_on(line))
    ]


def error_for(mention: Mention, errors: Sequence[Quoted], first_test_line: int) -> str:
    whole = [error for error in errors if not error.text.endswith(_SHORTENED)] or errors
    if mention.error.endswith(_SHORTENED):
        start = mention.error.removesuffix(_SHORTENED)
        return next((error.text for error in whole if error.text.startswith(start)), mention.error)
    if mention.error or not whole:
        return mention.error
    # The title often quotes a part of the error that the body has in full.
    whole = [error for error in whole if error.line] or whole
    if len({cause_of(error.text) for error in whole}) == 1:
        return whole[0].text
    # A report either heads each list of tests with its error, or follows each with it.
    if whole[0].line < first_test_line:
        above = [error for error in whole if error.line <= max(mention.line, whole[0].line)]
        return above[-1].text
    return next((error.text for error in whole if error.line >= mention.line), whole[-1].text)
