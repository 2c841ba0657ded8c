"""Read files as people save them: with a BOM, in UTF-16, gzipped, or from stdin."""

from __future__ import annotations

import codecs
import contextlib
import io
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from skipctl.support import limits
from skipctl.support.errors import SkipctlError

STDIN = Path("-")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_WINDOWS_FALLBACK = "skipctl-cp1252"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_FALLBACK, _as_cp1252)


class Encoding(NamedTuple):
    codec: str = "utf-8"
    bom: bytes = b""

    @classmethod
    def of(cls, head: bytes) -> Encoding:
        for bom, codec in _BOMS:
            if head.startswith(bom):
                return cls(codec, bom)
        if len(head) >= 4 and head[1] == head[3] == 0 and head[0]:
            return cls("utf-16-le")
        if len(head) >= 4 and head[0] == head[2] == 0 and head[1]:
            return cls("utf-16-be")
        return cls()

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec)


def decode(content: bytes, path: Path) -> tuple[str, Encoding]:
    """Decode a file that may be edited later: nothing is guessed, and line ends are kept."""
    encoding = Encoding.of(content[:4])
    body = content[len(encoding.bom) :]
    try:
        return body.decode(encoding.codec), encoding
    except UnicodeDecodeError as error:
        line = body.count(b"\n", 0, error.start) + 1
        raise SkipctlError(
            f"this is not valid {encoding.codec.upper()} text; save the file as UTF-8", path, line
        ) from None


def unreadable(path: Path | str, error: Exception) -> SkipctlError:
    return SkipctlError(f"cannot read it: {getattr(error, 'strerror', None) or error}", path)


def too_large(path: Path | str, limit: int) -> SkipctlError:
    return SkipctlError(f"larger than the limit of {limit // limits.MEGABYTE} MB; split it", path)


def read_bytes(path: Path | str, limit: int) -> bytes:
    """Read without a file object, which would treble the time for a thousand small files."""
    content = b""
    try:
        # Not blocking, so that a named pipe with a file's name cannot hang a run.
        descriptor = os.open(
            path, os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
        )
        try:
            # A regular file gives less than was asked for only at its end.
            wanted = 0
            while len(content) == wanted <= limit:
                wanted = 2 * wanted + 8192
                content += os.read(descriptor, wanted - len(content))
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from None
    if len(content) > limit:
        raise too_large(path, limit)
    return content


@contextlib.contextmanager
def open_text(path: Path, limit: int | None = None) -> Iterator[TextIO]:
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
            encoding = Encoding.of(raw.peek(4)[:4])
            raw.read(len(encoding.bom))
            errors = _WINDOWS_FALLBACK if encoding.codec == "utf-8" else "replace"
            yield io.TextIOWrapper(raw, encoding.codec, errors)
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
            f"not valid JSON ({error.msg}); is it cut short, or another kind of file?",
            path,
            error.lineno,
            error.colno,
        ) from None
    except (RecursionError, ValueError):
        raise SkipctlError("the JSON nests too deeply, or holds an endless number", path) from None
    if not documents:
        raise SkipctlError("the file is empty; it should hold JSON", path)
    return documents


def read_json(path: Path) -> Any:
    documents = parse_json(read_text(path, limits.JSON_BYTES), path)
    if len(documents) > 1:
        raise SkipctlError("it holds several JSON documents; give each as its own file", path)
    return documents[0]
