"""The paths that a run is asked for, checked before any test starts."""

import os
from collections.abc import Sequence
from pathlib import Path

from skipctl.support import limits
from skipctl.support.errors import InvalidInputError, SkipctlError
from skipctl.support.reading import read_text


def requested_paths(
    given: Sequence[str], lists: Sequence[Path], folders: Sequence[Path]
) -> list[str]:
    """Return absolute paths. A relative one is taken from the first of `folders` that has it."""
    entries: list[tuple[str, Path | None, int | None]] = [(text, None, None) for text in given]
    for file in lists:
        lines = enumerate(map(str.strip, read_text(file, limits.LIST_FILE_BYTES).splitlines()), 1)
        listed = [(text, file, number) for number, text in lines if text[:1] not in ("", "#")]
        if not listed:
            raise SkipctlError("it lists no file; write one path on each line", file)
        entries += listed
    paths, problems = [], []
    for text, source, line in entries:
        path, separator, name = text.partition("::")
        places = (os.path.abspath(folder / path.replace("\\", "/")) for folder in folders)
        if found := next(filter(os.path.exists, places), None):
            paths.append(found + separator + name)
        else:
            problem = f"there is no file or folder {path!r}; correct the path, or remove it"
            problems.append(SkipctlError(problem, source, line))
    if problems:
        raise InvalidInputError(problems)
    return list(dict.fromkeys(paths))
