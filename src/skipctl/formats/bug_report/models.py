"""The benchmark models that a bug report names: in tables, in commands, or in pasted output."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from skipctl.formats.bug_report.document import Line, Report, Section
from skipctl.formats.bug_report.mentions import Mention, Mentions
from skipctl.formats.bug_report.rows import BASELINE
from skipctl.model.dtypes import dtypes_in_id, lookup_dtype
from skipctl.results.accuracy import model_id
from skipctl.results.tables import is_pass, suite_and_mode, usual_status

FAILING_STATUS = re.compile(
    r"\b((?:[a-z]+_){0,3}fail_(?:accuracy|to_\w+)|eager_(?:two|1st|2nd)\w+)"
)
_STATUS = r"pass\w*|(?:[a-z\d]+_){0,3}fail_\w+|eager_\w+|timeout|OOM"
_MODEL = r"[A-Za-z][\w./-]{0,100}"
_MODEL_COLUMN = re.compile(r"models?(?:[ _]?names?)?|name", re.IGNORECASE)
_ONLY = re.compile(r"--only[ =]([\w./-]+)")
_OUTPUT = re.compile(
    rf"\s*(?:xpu|cuda)(?:\s+(?:eval|train)\s+|,)({_MODEL})(?:\s+|,\d+,)({_STATUS})?"
)
_PAIR = re.compile(rf"""[\[(]['"]({_MODEL})['"], ?['"]({_STATUS})['"]""")
_LISTED = re.compile(rf"[`*]*({_MODEL})[`*]*(?:[ :(>*`-]+({_STATUS})[)*`]*)?,?")
_SHORT_WORDS = {"hf": "huggingface", "eval": "inference", "infer": "inference", "train": "training"}


class _Run(NamedTuple):
    """What a text says of the benchmark's run. Of two suites or modes in one text, it says none."""

    suite: str | None = None
    mode: str | None = None
    dtypes: tuple[str, ...] = ()

    def within(self, outer: "_Run") -> "_Run":
        return _Run(self.suite or outer.suite, self.mode or outer.mode, self.dtypes or outer.dtypes)


def _run_in(text: str) -> _Run:
    words = re.findall(r"\w+", text.lower())
    pairs = [suite_and_mode(_SHORT_WORDS.get(word, word)) for word in dict.fromkeys(words)]
    suites, modes = ({pair[index] for pair in pairs} - {None} for index in (0, 1))
    dtypes = sorted(dtypes_in_id("", re.sub(r"(?i)\bamp[ -](?=b?f)", "amp_", text)))
    if re.search(r"--amp\b", text):
        is_bf16 = "bfloat16" in text and not re.search(r"--amp-dtype[ =]float16", text)
        dtypes = ["amp_bf16" if is_bf16 else "amp_fp16"]
    return _Run(
        suites.pop() if len(suites) == 1 else None,
        modes.pop() if len(modes) == 1 else None,
        tuple(dtypes),
    )


def add_models(report: Report, mentions: Mentions) -> None:
    lines = [line for line in report.lines if line.kind != "dump"]
    everything = "\n".join(line.text for line in lines)
    has_status = bool(FAILING_STATUS.search(everything))
    if not (has_status or suite_and_mode(everything)[0]):
        return
    commands = "\n".join(line.text for line in lines if _ONLY.search(line.text))
    overall = _run_in(_ONLY.sub("", commands) or everything)
    if len(overall.dtypes) > 1:
        overall = overall._replace(dtypes=())
    title = _run_in(report.title).within(overall)
    latest: dict[Section, _Run] = {}
    above: dict[str, str] = {}
    started: Mention | None = None
    for line in lines:
        outer = title if not line.comment else _Run(title.suite)
        for section in reversed(list(line.section.outwards())):
            outer = latest.get(section, _Run()).within(outer)
        if line.cells:
            found = list(_of_row(line, outer, above))
        else:
            above = {}
            found = list(_of_line(line, outer, has_status=has_status))
            if line.kind != "title" and (not found or _ONLY.search(line.text)):
                own = _run_in(_ONLY.sub("", mentions.words[line]))
                if any(own) and not (line.is_pasted and "Summary" not in line.text and not found):
                    section = line.section.headed if "Summary for" in line.text else line.section
                    latest[section] = latest[line.section] = own
        if started and re.fullmatch(_STATUS, line.text.strip()):
            # The benchmark prints a model's name, its warnings, and then its status.
            if is_pass(line.text.strip()):
                started.state = "passes there"
            else:
                found = [replace(started, line=line, error=line.text.strip())]
        if found:
            started = None if found[-1].error else found[-1]
        elif (
            not line.is_pasted and line.kind in ("item", "row") and FAILING_STATUS.search(line.text)
        ):
            mentions.unread.append(line)
        mentions.found += found


def _mentions(
    line: Line, model: str, run: _Run, status: str, column: str = ""
) -> Iterator[Mention]:
    for dtype in run.dtypes or (None,):
        mention = Mention(model_id(run.suite, run.mode, model, dtype), line, "model")
        mention.error, mention.column_name = usual_status(status), column
        if line.is_ticked:
            mention.state = "ticked"
        elif is_pass(status) or (line.section.is_passing and not status):
            mention.state = "passes there"
        yield mention


def _of_line(line: Line, outer: _Run, *, has_status: bool) -> Iterator[Mention]:
    text = line.text
    if only := _ONLY.search(text):
        own = _run_in(_ONLY.sub("", text))
        if own.suite:
            yield from _mentions(line, only[1], own.within(_Run(mode=outer.mode)), "")
    elif output := _OUTPUT.match(text):
        own = _run_in(text[: output.start(1)])
        yield from _mentions(line, output[1], own.within(outer), output[2] or "")
    elif pairs := _PAIR.findall(text):
        if not text.lstrip().startswith("Warning"):
            for model, status in pairs:
                yield from _mentions(line, model, outer, status)
    elif line.kind == "item" and (listed := _LISTED.fullmatch(text.strip())):
        model = listed[1]
        is_a_name = re.search(r"[_\d]|[a-z][A-Z]", model) and not re.search(r"^test|/|\.py", model)
        is_a_word = lookup_dtype(model) or re.fullmatch(_STATUS, model) or model == "timm_models"
        is_a_word = is_a_word or re.fullmatch(r"[A-Z]+\d*", model)
        if not is_a_word and (listed[2] or (is_a_name and has_status and outer.suite)):
            yield from _mentions(line, model, outer, listed[2] or "")


def _of_row(line: Line, outer: _Run, above: dict[str, str]) -> Iterator[Mention]:
    """`above` has the last value in each column: a merged cell is empty in its later rows."""
    names = next((cell for name, cell in line.cells if _MODEL_COLUMN.fullmatch(name)), "")
    statuses = [(n, cell) for n, cell in line.cells if re.fullmatch(_STATUS, cell, re.IGNORECASE)]
    for name, cell in line.cells:
        if cell and cell != names and len(cell) < 60:
            above[name] = cell
    described = [above.get(name, "") for name, cell in line.cells if (name, cell) not in statuses]
    run = _run_in(" ".join(described)).within(outer)
    current = [(name, cell) for name, cell in statuses if not BASELINE.search(name)] or statuses
    # Columns for versions show a history, of which the last counts.
    if any(re.search(r"\d\.\d", name) for name, _ in current):
        current = current[-1:]
    for model in re.split(r"[,\s]+" if "," in names else r"\s{2,}", names):
        if re.fullmatch(_MODEL, model) and not model.startswith("test_"):
            for name, status in current or [("", "")]:
                yield from _mentions(line, model, _run_in(name).within(run), status, name)
