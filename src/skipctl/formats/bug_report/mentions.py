"""Each place where a report names a test, and whether it says there that the test fails."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from skipctl.formats.bug_report.document import Line, Report
from skipctl.formats.bug_report.ids import Span, slashed, spans_in
from skipctl.formats.bug_report.prose import clauses_of, says_it_fails, says_it_passes
from skipctl.formats.bug_report.rows import row_passes
from skipctl.results.logs import FRAME
from skipctl.results.names import id_from_dotted

_URL = re.compile(r"https?://[^\s)>\]]+")
_PASSED = re.compile(r"\b(?:PASSED|SKIPPED|XFAIL|XPASS)\b|\.\.\. (?:ok|skipped|expected)")
_FAILED = re.compile(r"\b(?:FAIL(?:ED)?|ERROR|RERUN)\b|crashed while")
_HEADS_A_TRACEBACK = re.compile(r"\s*(?:_+ |(?:FAIL|ERROR)(?: \[[\d.]+s\])?: )")
_NAMES_NO_FAILURE = re.compile(
    r"(?:E )?[\s>]*(?:def |from \S+ import |import |self\b|git |wget |[\d.]+s (?:call|setup)"
    r"|\S+\.py:\d+|File \"|Running |rootdir|ImportError while)|.{0,200}--(?:ignore|deselect)"
)
_VARIANT = re.compile(
    r"((?:variant|param|case|config)[\w ()]{0,12}: *)?`?(\[(?!gw)[^\s%]+\])`?,?", re.IGNORECASE
)
_ONLY_THERE = re.compile(
    r"\b(?:on|with|without|when|if|in|under|after|locally|alone|for)\b", re.IGNORECASE
)
_FAILING_TESTS = re.compile(r"^#+ (?:name of )?fail\w+ (?:test|file)s?$", re.IGNORECASE)
_CLASS_CELL = re.compile(r"(?:[\w-]+\.)*(?:Test\w+|[A-Z]\w*Tests?\w*)")


@dataclass(eq=False)
class Mention:
    id: str
    line: Line
    form: str = "id"
    """That of its `Span`, or frame, or model."""
    column: int = 0
    sentence: int = 0
    state: str = "fails"
    """Or struck, ticked, passes, or "passes there" for a pass under some condition."""
    is_aside: bool = False
    """From a stack frame or running prose: it counts only if nothing is named more plainly."""
    heads_a_traceback: bool = False
    error: str = ""
    column_name: str = ""
    """In a table with a column for each machine: the one that shows this failure."""

    @property
    def is_class_unknown(self) -> bool:
        return self.form in ("keyword", "frame")


@dataclass
class Mentions:
    found: list[Mention] = field(default_factory=list)
    unread: list[Line] = field(default_factory=list)
    words: dict[Line, str] = field(default_factory=dict)
    """Each line with its ids and links blanked, since the words in those say nothing."""


def mentions_in(report: Report) -> Mentions:
    mentions = Mentions()
    plain: Mention | None = None
    for line in report.lines:
        text = _URL.sub(lambda found: " " * len(found[0]), line.text)
        spans = [] if line.kind == "dump" else spans_in(text)
        words = mentions.words[line] = _masked(text, spans)
        for struck in line.struck:
            gone = (span for span in spans_in(struck) if span.id)
            mentions.found += (Mention(s.id, line, s.form, state="struck") for s in gone)
        if frame := FRAME.match(text):
            test = f"{slashed(frame[1]).rpartition('site-packages/')[2]}::{frame[2]}"
            mentions.found.append(
                Mention(test, line, "frame", is_aside=True, heads_a_traceback=True)
            )
        elif plain and _is_a_variant(line, plain):
            variant = text[text.index("[") : text.rindex("]") + 1]
            state = "ticked" if line.is_ticked else plain.state
            mentions.found.append(replace(plain, id=plain.id + variant, line=line, state=state))
        elif spans and not _NAMES_NO_FAILURE.match(text):
            own = list(_on_line(line, words, [span for span in spans if span.id]))
            mentions.found += own
            if len(own) < len(spans) and (line.kind != "code" or not all(s.id for s in spans)):
                mentions.unread.append(line)
            if own:
                plain = own[-1] if "[" not in own[-1].id and own[-1].form != "file" else None
        elif not spans and line.kind != "dump" and _looks_like_a_test(line, text):
            mentions.unread.append(line)
    return mentions


def _masked(text: str, spans: Sequence[Span]) -> str:
    characters = list(text)
    for span in spans:
        characters[span.start : span.end] = "§" * (span.end - span.start)
    return "".join(characters)


def _is_a_variant(line: Line, test: Mention) -> bool:
    variant = _VARIANT.fullmatch(line.text.strip())
    return bool(variant and (variant[1] or ("-" in variant[2] and not test.heads_a_traceback)))


def _looks_like_a_test(line: Line, text: str) -> bool:
    if re.match(r"\s*FAILED (?!\(|CONSIS)", text) or re.search(r"\w\.py ?: ?:", text):
        return True
    if re.fullmatch(r"[.… ]*and \d+ (?:more|others?)\b.{0,20}", text.strip()):
        return True
    if line.is_pasted:
        return False
    is_a_case = line.section.heading.strip("*# ").lower() == "cases:" and ":" not in text[-2:]
    is_listed = line.kind in ("item", "row") and re.search(r"\bTest[A-Z]\w|_xpu_\w|\w::\w+\[", text)
    return bool(is_listed or (is_a_case and text.strip() and " " not in text.strip()))


def _on_line(line: Line, words: str, spans: Sequence[Span]) -> Iterator[Mention]:
    is_alone = not re.search(r"[^\W\d_]", re.sub(r"\band\b", "", words))
    is_result = bool(_FAILED.search(words) or _PASSED.search(words))
    starts_the_line = bool(re.match(r"""[\s`*#\d.)"'-]*§+[`*"']*\s*(?:$|[-:,(|#])""", words))
    is_listed = is_alone or is_result or starts_the_line or line.kind in ("title", "item", "row")
    heads = bool(_HEADS_A_TRACEBACK.match(words))
    # What follows " - " in pytest's summary is the error, whatever words it has.
    clauses = list(clauses_of(re.split(r" - (?=\S*(?:Error|Exception|assert))|Error: ", words)[0]))
    starts = [clause.start for clause in clauses]
    passing = [says_it_passes(clause.text) for clause in clauses]
    failing = {c.sentence for c in clauses if "§" not in c.text and says_it_fails(c.text)}
    for span in spans:
        index = bisect_right(starts, span.start) - 1
        clause = clauses[index]
        mention = Mention(span.id, line, span.form, span.start, clause.sentence)
        mention.heads_a_traceback = heads
        says_fails = says_it_fails(clause.text) or clause.sentence in failing
        if span.form == "file":
            mention.is_aside = not re.match(r"[\s_]*ERROR (?:collecting )?§", words)
            is_the_subject = _FAILING_TESTS.search(line.section.heading) and not line.is_pasted
            if mention.is_aside and not (is_alone or is_the_subject):
                yield replace(mention, state="named")
                continue
        elif span.form == "bare":
            if line.kind == "code" and not (is_alone or is_result or starts_the_line):
                continue
            if span is not spans[0] and re.search(r"Error: ", words[: span.start]):
                continue
            mention.is_aside = not (is_listed or says_fails)
            mention.id = _with_its_class(line, span.id)
        remark = clauses[index + 1] if index + 1 < len(clauses) else None
        if (
            remark
            and remark.sentence == clause.sentence
            and "§" not in remark.text
            and not says_fails
        ):
            is_bare = not re.search(r"\w", clause.text)
            passing[index] |= is_bare and passing[index + 1] and not _ONLY_THERE.search(remark.text)
        if line.is_ticked:
            mention.state = "ticked"
        elif line.cells:
            if row_passes(line) or line.section.is_passing:
                mention.state = "passes there"
        elif _PASSED.search(words) and not _FAILED.search(words):
            mention.state = "passes"
        elif line.section.is_passing and not (says_fails or _FAILED.search(words)):
            is_limited = any(_ONLY_THERE.search(s.heading) for s in line.section.outwards())
            mention.state = "passes there" if is_limited else "passes"
        elif line.kind != "code" and passing[index] and not says_fails:
            is_limited = bool(_ONLY_THERE.search(re.sub(r"(?i)fixed \w+", "", clause.text)))
            mention.state = "passes there" if is_limited else "passes"
        yield mention


def _with_its_class(line: Line, name: str) -> str:
    """A table may have the class in a column of its own."""
    owner = next((cell for _, cell in line.cells if _CLASS_CELL.fullmatch(cell)), None)
    return id_from_dotted(owner, name) if owner else name
