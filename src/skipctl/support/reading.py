"""Read files as people save them: with a BOM, in UTF-16, gzipped, or from stdin."""

import contextlib
import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from skipctl.support import limits
from skipctl.support.errors import SkipctlError
from skipctl.support.text import strip_paste_artifacts

STDIN = Path("-")
# By the start of the text at which the parser stops.
_NOT_JSON = (
    (("<<<<<<<", "======="), "resolve the merge conflict"),
    (("//", "/*", "#"), "JSON has no comments; remove this one"),
    (("```",), "remove the lines with ```"),
)


def decode(content: bytes, path: Path) -> tuple[str, str]:
    """Return a file's text, with its own line ends, and the encoding to write it back in."""
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding), encoding
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SkipctlError(
            f"this is not valid {encoding.upper()} text; save the file as UTF-8", path, line
        ) from None


def unreadable(path: Path | str, error: Exception) -> SkipctlError:
    return SkipctlError(f"cannot read this file: {getattr(error, 'strerror', None) or error}", path)


def too_large(path: Path | str, limit: int) -> SkipctlError:
    return SkipctlError(
        f"this file is larger than the limit of {limit // limits.MEGABYTE} MB; split it", path
    )


def read_bytes(path: Path | str, limit: int) -> bytes:
    try:
        status = os.stat(path)
        if status.st_size > limit:
            raise too_large(path, limit)
        if not stat.S_ISREG(status.st_mode):  # reading a named pipe would hang the run
            raise SkipctlError("this is not a regular file; remove or rename it", path)
        return Path(path).read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


@contextlib.contextmanager
def open_text(path: Path, limit: int | None = None, errors: str = "replace") -> Iterator[TextIO]:
    """Stream a file with universal line ends. `limit` refuses a large one before it is read."""
    import gzip
    import zlib

    try:
        with contextlib.ExitStack() as stack:
            if limit is not None and path != STDIN and path.stat().st_size > limit:
                raise too_large(path, limit)
            raw: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb"))
            if raw.peek(2)[:2] == b"\x1f\x8b":
                raw = stack.enter_context(gzip.GzipFile(fileobj=raw))
            yield io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors)
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, error) from None


def read_text(path: Path, limit: int) -> str:
    with open_text(path, limit) as stream:
        chunks, size = [], 0
        while chunk := stream.read(limits.MEGABYTE):
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise too_large(path, limit)
    return "".join(chunks)


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Read a list that people edit by hand."""
    return enumerate(strip_paste_artifacts(read_text(path, limits.LIST_FILE_BYTES)).split("\n"), 1)


def bounded_lines(stream: TextIO) -> Iterator[str]:
    """Yield lines without their ends. A line past the limit is cut, so memory stays flat."""
    while line := stream.readline(limits.LINE_CHARACTERS):
        rest = line
        while rest and not rest.endswith("\n"):
            rest = stream.readline(limits.LINE_CHARACTERS)
        yield line.removesuffix("\n")


def parse_json(text: str, path: Path) -> list[Any]:
    """Parse one JSON document, or several in a row, as paging tools print them."""
    documents = []
    decoder = json.JSONDecoder()
    content = re.compile(r"\S")
    position = 0
    try:
        while start := content.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            documents.append(document)
    except json.JSONDecodeError as error:
        raise SkipctlError(
            f"not valid JSON ({error.msg}); {_json_advice(text, error.pos)}",
            path,
            error.lineno,
            error.colno,
        ) from None
    except (RecursionError, ValueError):
        problem = "the JSON is nested too deeply, or has a number with too many digits"
        raise SkipctlError(problem, path) from None
    if not documents:
        raise SkipctlError("the file is empty; it should hold JSON", path)
    return documents


def _json_advice(text: str, position: int) -> str:
    for starts, advice in _NOT_JSON:
        if text.startswith(starts, position):
            return advice
    # Python 3.13 stops at the comma, and earlier versions at the bracket.
    before, after = (
        text[max(position - 200, 0) : position].rstrip(),
        text[position : position + 200],
    )
    if re.match(r",\s*[\]}]", before[-1:] + after) or re.match(r",\s*[\]}]", after):
        return "remove the comma before the closing bracket"
    return "is it cut short, or another kind of file?"


def stored_version(data: Any) -> int | None:
    """Return a JSON file's format version. Tools that rewrite JSON may spell 1 as "1" or 1.0."""
    text = str(data.get("version")) if isinstance(data, dict) else ""
    found = re.fullmatch(r"([0-9]{1,99})(?:\.0)?", text)
    return int(found[1]) if found else None


def read_json(path: Path) -> Any:
    documents = parse_json(read_text(path, limits.JSON_BYTES), path)
    if len(documents) > 1:
        raise SkipctlError(
            "this file holds several JSON documents; give each as its own file", path
        )
    return documents[0]
