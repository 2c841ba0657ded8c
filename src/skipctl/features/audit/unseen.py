"""The repository's Python files that were not collected, and so cannot be checked."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

_IMPORT = re.compile(
    r"^[ \t]*(?:from|import)[ \t](?:[^\n(\\]|\\\r?\n)*(?:\([^)]*\))?", re.MULTILINE
)
_FOREIGN = ("site-packages", "node_modules", "__pycache__")


class Unseen:
    def __init__(self, root: Path, collected: Collection[Path]) -> None:
        self._root = root
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._importers: dict[str, list[Path]] = defaultdict(list)
        self._words: dict[Path, set[str]] = {}
        for path in _python_files(root):
            if path not in collected:
                self._by_name[path.name].append(path)
                imports = " ".join(_IMPORT.findall(_text(path)))
                for word in set(re.findall(r"\w+", imports)):
                    self._importers[word].append(path)

    def user_of(self, module: Path, name: str) -> Path | None:
        """Return a file that may import or inherit something of a module."""
        imported = module.parent.name if module.stem == "__init__" else module.stem
        others = (path for path in self._importers.get(imported, ()) if path != module)
        return next((path for path in others if {name, "import *"} & self._words_of(path)), None)

    def twin_of(self, file: Path, name: str | None) -> Path | None:
        """Return a file that a selector would match too, since it matches the end of a path."""
        parts = file.relative_to(self._root).parts
        for path in self._by_name.get(file.name, ()):
            if path.parts[-len(parts) :] == parts and (not name or name in self._words_of(path)):
                return path
        return None

    def _words_of(self, path: Path) -> set[str]:
        if path not in self._words:
            self._words[path] = set(re.findall(r"import \*|\w+", _text(path)))
        return self._words[path]


def _python_files(root: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _FOREIGN)
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".py"))


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():
            return path.read_text(errors="replace")
    return ""
