"""Inventories: the tests that exist, one id a line.

`skipctl collect` adds a header, and after an id a tab and the test's parameters as JSON. Plain ids,
as `pytest --collect-only -q` prints them, are an inventory too.
"""

import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from skipctl.model.nodeid import Arguments, NodeId, Parts, resolve_path, split_names, split_path
from skipctl.support import limits
from skipctl.support.errors import SkipctlError
from skipctl.support.memory import collector_paused
from skipctl.support.reading import bounded_lines, open_text, too_large
from skipctl.support.text import strip_ansi
from skipctl.support.writing import write_atomically

VERSION = 1
_HEADER = re.compile(r"# skipctl inventory, version (\d{1,9})")
_ID = re.compile(r"[^\s:#=<](?:[^:]|:[\\/])*::(?:[^\s\[][^\[]*)(?:\[.*\])?")
_NOT_AN_ID = re.compile(r"(?:ERROR|FAILED|PASSED|SKIPPED|XFAIL|E|Running \d+ items)\b\s")
_WARNINGS_SECTION = re.compile(r"=+ (?:warnings summary|ERRORS) =+")

# Tests by their id, as the inventory spells it.
Inventory = dict[str, NodeId]


@collector_paused()
def read_inventory(path: Path, base: Parts) -> Inventory:
    tests: Inventory = {}
    paths: dict[str, Parts] = {"": ()}
    for number, text, extra in _entries(path):
        file, rest = split_path(text)
        if file not in paths:
            paths[file] = resolve_path(file, base)
        test = tests[text] = NodeId(paths[file], *split_names(rest))
        if extra:
            test.arguments = _parse_arguments(extra, path, number).given
        if len(tests) > limits.INVENTORY_TESTS:
            raise SkipctlError(f"more than {limits.INVENTORY_TESTS} tests; split it", path)
    if not tests:
        raise SkipctlError(
            "no test ids in it; make one with `skipctl collect -o FILE` or `pytest "
            "--collect-only -q`",
            path,
        )
    return tests


def _entries(path: Path) -> Iterator[tuple[int, str, str]]:
    size = 0
    with open_text(path, limits.INVENTORY_BYTES) as stream:
        in_listing = True
        for number, raw in enumerate(bounded_lines(stream), 1):
            size += len(raw) + 1
            if size > limits.INVENTORY_BYTES:
                raise too_large(path, limits.INVENTORY_BYTES)
            line = strip_ansi(raw).strip().lstrip("\ufeff")
            text, tab, extra = line.partition("\t{")
            if "::" not in text:
                header = _HEADER.match(line)
                if header and int(header[1]) > VERSION:
                    raise SkipctlError("this inventory is newer; upgrade skipctl", path, number)
                # pytest's warnings and errors quote ids too, up to its closing line.
                if _WARNINGS_SECTION.match(line):
                    in_listing = False
                elif header or re.search(r" in [\d.]+s\b", line):
                    in_listing = True
            elif in_listing and _ID.fullmatch(text) and not _NOT_AN_ID.match(text):
                yield number, text, tab and "{" + extra


def _parse_arguments(text: str, path: Path, line: int) -> Arguments:
    try:
        return Arguments.from_json(json.loads(text))
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise SkipctlError(
            "the parameters after the tab are damaged; collect again", path, line
        ) from None


def write_inventory(path: Path, tests: Iterable[NodeId], base: Parts) -> None:
    lines = [f"# skipctl inventory, version {VERSION}"]
    for test in tests:
        line = test.text(base)
        if test.arguments and (arguments := test.arguments()).values:
            line += "\t" + json.dumps(arguments.to_json())
        lines.append(line)
    content = "".join(f"{line}\n" for line in lines).encode("utf-8", "backslashreplace")
    write_atomically(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def named_tests(ids: Iterable[str], listed: Inventory, base: Parts) -> Inventory:
    """Read ids that a user typed: from the working directory, if their file is there."""
    tests = {}
    for text in ids:
        file = split_path(text.strip())[0]
        start = resolve_path(os.getcwd(), ()) if file and os.path.exists(file) else base
        tests[text] = listed.get(text) or NodeId.parse(text.strip(), start)
    return tests
