"""The benchmark models that a bug report names: in tables, in commands, or in pasted output."""

import re
from collections.abc import Iterator

from skipctl.formats.bug_report.mentions import Mention
from skipctl.formats.bug_report.prose import Report
from skipctl.model.dtypes import dtypes_in_id, lookup_dtype
from skipctl.results.accuracy import model_id
from skipctl.results.tables import is_pass, suite_and_mode

_STATUS = r"pass\w*|\w*fail_\w+|eager_\w+|timeout|OOM"
_FAILING_STATUS = re.compile(r"\b(\w*fail_(?:accuracy|to_\w+)|eager_(?:two|1st|2nd)\w+)")
_BASELINE = re.compile(r"base|ref|prev|before|last|old|expect|cuda|cpu", re.IGNORECASE)
_MODEL_COLUMN = re.compile(r"models?(?:[ _]name)?|name", re.IGNORECASE)
_ONLY = re.compile(r"--only[ =]([\w./-]+)")
_OUTPUT = re.compile(
    rf"\s*(?:xpu|cuda)(?:\s+(eval|train)\s+|,)([\w./-]+)(?:\s+|,\d+,)({_STATUS})\b"
)


def _cells(text: str) -> list[str]:
    return [
        cell.strip(" `*") for cell in text.strip().strip("|").split("|" if "|" in text else "\t")
    ]


def _dtype_in(text: str) -> str | None:
    if re.search(r"--amp\b", text):
        is_bf16 = "bfloat16" in text and not re.search(r"--amp-dtype[ =]float16", text)
        return "amp_bf16" if is_bf16 else "amp_fp16"
    dtypes = dtypes_in_id("", text)
    return min(dtypes) if len(dtypes) == 1 else None


def model_mentions(report: Report) -> Iterator[Mention]:
    everything = "\n".join(line.text for line in report.lines if not line.is_dump)
    title_suite, title_mode = suite_and_mode(report.title)
    body_suite, body_mode = suite_and_mode(everything)
    suite, mode = title_suite or body_suite, title_mode or body_mode
    commands = [line.text for line in report.lines if _ONLY.search(line.text)]
    dtype = _dtype_in(report.title) or _dtype_in(commands[0] if commands else everything)
    status = found[1] if (found := _FAILING_STATUS.search(everything)) else ""
    header: list[str] = []
    for number, line in enumerate(report.lines):
        cells = _cells(line.text)
        own_suite, own_mode = suite_and_mode(line.text)
        if len(cells) < 2:
            header = []
        elif any(map(_MODEL_COLUMN.fullmatch, cells)):
            header = [cell.lower() for cell in cells]
            continue
        if header and (suite or status):
            for model, own_dtype, result in _row(dict(zip(header, cells, strict=False)), status):
                test = model_id(own_suite or suite, own_mode or mode, model, own_dtype or dtype)
                yield Mention(test, number, not is_pass(result), error=result)
        elif (only := _ONLY.search(line.text)) and own_suite:
            test = model_id(own_suite, own_mode or mode, only[1], _dtype_in(line.text))
            yield Mention(test, number, not line.is_under_passing, error=status)
        elif output := _OUTPUT.match(line.text):
            own_mode = {"eval": "inference", "train": "training"}.get(output[1])
            test = model_id(suite, own_mode or mode, output[2], dtype)
            yield Mention(test, number, not is_pass(output[3]), error=output[3])


def _row(row: dict[str, str], default_status: str) -> Iterator[tuple[str, str | None, str]]:
    model = next((cell for name, cell in row.items() if _MODEL_COLUMN.fullmatch(name)), "")
    if not re.fullmatch(r"\w[\w./-]*", model) or model.startswith("test_"):
        return
    statuses = {
        name: cell for name, cell in row.items() if re.fullmatch(_STATUS, cell, re.IGNORECASE)
    }
    if columns := [name for name in statuses if lookup_dtype(name)]:
        yield from ((model, lookup_dtype(name), statuses[name]) for name in columns)
        return
    current = [cell for name, cell in statuses.items() if not _BASELINE.search(name)]
    results = current or list(statuses.values()) or [default_status]
    words = [word for cell in row.values() for word in re.split(r"[,/ ]+", cell)]
    dtypes = [lookup_dtype(word) for word in words if lookup_dtype(word)]
    for dtype in dtypes or [_dtype_in(" ".join(cell for cell in row.values() if cell != model))]:
        yield model, dtype, results[-1]
