"""A bug report's lines, and which of its statements are about failing."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from skipctl.results.log_lines import clean
from skipctl.support.text import strip_paste_artifacts

_LINE_CHARACTERS = 4096
_FENCE = re.compile(r"\s*(?:```|~~~(?!~)[\w ]*$|\{(?:code|noformat)\b)")
_STRUCK = re.compile(r"~~(.+?)~~|<(?:s|del|strike)>(.+?)</(?:s|del|strike)>")
_DUMP_START = re.compile(
    r"PyTorch version:|Collecting environment information|.*collect_env", re.IGNORECASE
)
_CLAUSE_END = re.compile(
    r"[.;!?](?:\s+|$)|\s+[(]|[)]\s|,? (?=(?:but|while|whereas|although|though|unlike"
    r"|except|however)\b)"
    r"|, (?=(?:and )?(?:not|never|pass|fail|work|fine|ok|it|they|the)\w*\b)"
    r"| and (?=(?:pass|fail|work)\w*\b)",
    re.IGNORECASE,
)
_DOES_NOT_FAIL = re.compile(
    r"\b(?:not|never|n't|cannot|no longer|unable to)\s+(?:\w+\s+){0,2}?"
    r"(?:fail|reproduc|repro\b|see|happen|occur|affect|observ|crash|hang|show|test|tri)"
    r"|n't (?:\w+ )?(?:fail|reproduc|happen|occur|affect|crash|hang)|\bunaffected\b"
    r"|\b(?:not|never) (?:on|in|with|under)\b|^\W*(?:but )?(?:not|unlike|except)\b"
    r"|\bno (?:failure|issue|problem)s?\b"
    r"|\b(?:compared? (?:to|with)|same as|matches|than on)\b",
    re.IGNORECASE,
)
_DOES_NOT_PASS = re.compile(
    r"(?:not|never|n't|longer|used to|stopped)\s+(?:\w+\s+)?(?:pass|work)"
    r"|(?<![\w-])(?:fail|crash|hang|segfault|broke|red\b)"
    r"|\b(?:sometimes|retr|rerun|before\b|previous|yesterday)",
    re.IGNORECASE,
)
_PASSES = re.compile(
    r"(?<![\w-])(?:pass(?:es|ed|ing)?|works?|working|fine|ok(?:ay)?|green|succeeds?|fixed"
    r"|resolved|good"
    r"|(?<=it )(?:finishes|completes))(?![\w-])",
    re.IGNORECASE,
)


class Line(NamedTuple):
    text: str
    is_code: bool = False
    is_dump: bool = False
    """Part of an environment dump, where most names are of things that are absent."""
    is_under_passing: bool = False
    """Under a heading such as "These pass:"."""


def says_it_passes(clause: str) -> bool:
    return bool(
        _DOES_NOT_FAIL.search(clause)
        or (_PASSES.search(clause) and not _DOES_NOT_PASS.search(clause))
    )


def failing_clauses(text: str) -> Iterator[str]:
    return (clause for clause in _CLAUSE_END.split(text) if clause and not says_it_passes(clause))


class Report:
    def __init__(self, text: str) -> None:
        self.lines: list[Line] = []
        self.struck: list[str] = []
        is_code = is_dump = is_under_passing = False
        for raw in re.sub(r"<!--(?:(?!-->).){0,4000}-->", "", text, flags=re.DOTALL).split("\n"):
            line = clean(strip_paste_artifacts(raw[:_LINE_CHARACTERS]))
            if _FENCE.match(line) and line.count("```") < 2:
                is_code = not is_code
                continue
            if not is_code:
                self.struck += [first or second for first, second in _STRUCK.findall(line)]
                line = html.unescape(_STRUCK.sub("", line)).replace("\\_", "_")
                line = re.sub(r"^(?:> ?)+", "", line)
                if line.startswith("#") or line.rstrip("* ").endswith(":"):
                    is_under_passing = says_it_passes(re.split(r"\. ", line)[-1])
                    is_dump = is_dump and not line.startswith("#")
                elif re.match(r"[A-Z]\w* \w+ \w+", line):
                    is_under_passing = False
            if "</details>" in line:
                is_dump = False
            elif _DUMP_START.match(line.strip()):
                is_dump = True
            self.lines.append(Line(line, is_code, is_dump, is_under_passing))

    @property
    def title(self) -> str:
        first = next((line.text for line in self.lines if line.text.strip()), "")
        return re.sub(
            r"^\s*(?:#+ |(?:title|subject|summary): *)", "", first, flags=re.IGNORECASE
        ).strip()

    def paragraphs(self) -> Iterator[str]:
        """Yield the prose, with wrapped lines joined, and without unticked boxes."""
        paragraph: list[str] = []
        for index, (text, is_code, is_dump, is_under_passing) in enumerate([*self.lines, Line("")]):
            is_item = bool(re.match(r"\s*(?:[-*|#]|\d+\.|[\w ]{1,20}: )", text))
            is_prose = text.strip() and not (is_code or is_dump or (is_under_passing and is_item))
            if paragraph and (not is_prose or is_item or index == 1):
                yield " ".join(paragraph)
                paragraph = []
            if is_prose and not re.match(r"\s*[-*] \[ \]", text):
                paragraph.append(text.strip())
