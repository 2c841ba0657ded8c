"""The tests that a bug report names, in every shape that people write them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from skipctl.formats.bug_report.prose import Line, says_it_passes
from skipctl.formats.github_issues import parse_case
from skipctl.model.links import without_links
from skipctl.model.outcome import Status
from skipctl.results.log_lines import end_of_parameters, result_line, take_id
from skipctl.results.logs import FRAME
from skipctl.results.names import id_from_dotted

_PATH_START = re.compile(r"(?<![\w./\\:-])(?:[A-Za-z]:)?[\w./\\-]{1,300}\.py::")
_COMMAND = re.compile(
    r"\b(?:pytest|python[\d.]*)\b(?:\s+\S+){0,12}?\s+[\"']?(\S+\.py)[\"']?(?=\s|$)(.*)"
)
_KEYWORDS = re.compile(r"""\s-k[ =]*("[^"]*"|'[^']*'|\S+)""")
_UNITTEST = re.compile(r"\b(test\w+) \(([\w.]+)\)")
_QUALIFIED = re.compile(r"(?<![\w./\\])((?:[a-z_][\w-]*\.){0,12}[A-Z]\w*)(?:\.|::)(test\w+)")
_BARE = re.compile(r"(?<![\w./\\:=-])test_\w+(?![\w/\\]|\.\w|\()")
_PASSING_CELL = re.compile(
    r"\|\s*(?:pass(?:ed)?|ok|fixed|✅)\s*\|?\s*$|\[[xX]\].*\bfixed\b", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"[.;!?](?:\s|$)|,? (?=(?:but|while|whereas|although|unlike)\b)")


@dataclass
class Mention:
    id: str
    line: int
    is_failing: bool = True
    is_class_unknown: bool = False
    is_aside: bool = False
    """From a stack frame or running prose: it counts only if nothing is named more plainly."""
    error: str = ""
    status: Status = Status.FAILED


def mentions_in(line: Line, number: int) -> Iterator[Mention]:
    text = line.text.strip()
    if frame := FRAME.match(text):
        path = frame[1].replace("\\", "/").rpartition("site-packages/")[2]
        yield Mention(f"{path}::{frame[2]}", number, is_class_unknown=True, is_aside=True)
        return
    if (result := result_line(text)) and result.status:
        yield Mention(
            result.id, number, result.status in (Status.FAILED, Status.RERUN), error=result.message
        )
        return
    if case := parse_case(text.strip("-*` ")) if "test" in text else None:
        yield Mention(case, number, not line.is_under_passing)
        return
    text = without_links(text) if "://" in text else text
    found = list(_spans(text, is_code=line.is_code))
    masked = text
    for start, end, _ in found:
        masked = masked[:start] + "X" * (end - start) + masked[end:]
    is_listed = number == 0 or bool(re.match(r"[-*+|]|\d+[.)] |`?X+`?[\s:,|-]*($|\|)", masked))
    for start, end, mention in found:
        before = _SENTENCE_END.split(masked[:start])[-1]
        sentence = before + _SENTENCE_END.split(masked[end:])[0]
        if "|" in masked:
            passes = bool(_PASSING_CELL.search(masked))
        else:
            passes = not line.is_code and says_it_passes(sentence)
        mention.line = number
        if passes or line.is_under_passing or re.search(r"\.\.\. (ok|skipped)", masked):
            mention.is_failing = False
        if is_listed or re.search(r"fail|crash|hang", sentence):
            mention.is_aside = False
        yield mention


def _spans(text: str, *, is_code: bool) -> Iterator[tuple[int, int, Mention]]:
    taken: list[tuple[int, int]] = []

    def claim(start: int, end: int) -> bool:
        is_free = all(end <= left or start >= right for left, right in taken)
        if is_free:
            taken.append((start, end))
        return is_free

    def with_parameters(end: int) -> int:
        return end_of_parameters(text, end) if text[end : end + 1] == "[" else end

    for found in _PATH_START.finditer(text):
        read = take_id(text, found.start())
        if read and "::" in read[0] and claim(found.start(), len(text) - len(read[1])):
            test = read[0] if read[0].endswith("]") else read[0].rstrip(".)*!?")
            yield found.start(), len(text) - len(read[1]), Mention(test.removeprefix("./"), 0)
    if not taken and (command := _COMMAND.search(text)):
        path = command[1].replace("\\", "/").removeprefix("./")
        mentions = list(_command_tests(path, command[0]))
        if mentions and claim(*command.span()):
            yield from ((*command.span(), mention) for mention in mentions)
    for found in _UNITTEST.finditer(text):
        if claim(*found.span()):
            test = id_from_dotted(found[2].removesuffix(f".{found[1]}"), found[1])
            yield *found.span(), Mention(test, 0)
    for found in _QUALIFIED.finditer(text):
        end = with_parameters(found.end())
        if claim(found.start(), end):
            test = id_from_dotted(found[1], text[found.start(2) : end])
            yield found.start(), end, Mention(test, 0)
    for found in _BARE.finditer(text):
        end = with_parameters(found.end())
        is_alone = not text[: found.start()].strip("-* ") and not text[end:].strip(", ")
        if (is_alone or not is_code) and claim(found.start(), end):
            yield found.start(), end, Mention(text[found.start() : end], 0, is_aside=not is_alone)


def _command_tests(path: str, command: str) -> Iterator[Mention]:
    named = _QUALIFIED.findall(command)
    yield from (Mention(f"{path}::{owner}::{name}", 0) for owner, name in named)
    keywords = _KEYWORDS.search(command)
    expression = keywords[1].strip("\"'`") if keywords and not named else ""
    if re.fullmatch(r"test\w+(?:\[\S*\])?(?: or test\w+(?:\[\S*\])?)*", expression):
        for name in expression.split(" or "):
            yield Mention(f"{path}::{name}", 0, is_class_unknown=True)
