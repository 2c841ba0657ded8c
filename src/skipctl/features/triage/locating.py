"""Give a reported test its place: reports have dotted names, or paths from an unknown folder."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from skipctl.database.compiled import Catalog
from skipctl.model.junit import WHOLE_FILE
from skipctl.model.nodeid import NodeId, Parts, path_parts, resolve_path, split_names, split_path
from skipctl.model.outcome import Outcome
from skipctl.results.names import split_dotted
from skipctl.rules.patterns import glob_matches
from skipctl.rules.selectors import Selector, parse_file, parse_selector


class Place(NamedTuple):
    shown: str
    """The path as it is reported."""
    parts: Parts
    is_certain: bool


class Located(NamedTuple):
    id: str
    test: NodeId
    place: Place


class Locator:
    def __init__(self, catalog: Catalog, root: Path | None) -> None:
        self._home = catalog.databases[0].folder.parent
        self._root = root
        self._base = catalog.base
        self._start = self._home
        if root is not None:
            self._start = Path(os.path.abspath(root if root.is_dir() else self._home / root))
        selectors = {parse_file(text) for rule in catalog.rules for text in rule.files}
        for rule in catalog.rules:
            exempt = (text for condition in rule.unless for text in condition.get("tests", ()))
            selectors.update(
                Selector(s.path, is_folder=s.is_folder)
                for s in map(parse_selector, (*rule.tests, *exempt))
            )
        self._rule_paths = sorted(
            (s for s in selectors if s.path), key=lambda s: (-len(s.path), s.path)
        )
        self._by_stem: dict[str, list[Parts]] = defaultdict(list)
        for selector in self._rule_paths:
            if not selector.is_folder:
                self._by_stem[selector.path[-1].removesuffix(".py")].append(selector.path)
        self._place = cache(self._find_place)
        self._undotted = cache(self._undo_dots)

    def locate(self, outcome: Outcome) -> Located:
        if outcome.classname is None:
            path, rest = split_path(outcome.id)
        elif not outcome.classname and "." in outcome.id.partition("[")[0]:
            # A file that failed to import is reported as a test with the module's name.
            path, rest = self._undotted(outcome.id, outcome.file)[0], ""
        else:
            path, classes = self._undotted(outcome.classname, outcome.file)
            rest = "::".join((*classes, outcome.id))
        rest = "" if rest == WHOLE_FILE else rest
        place = self._place(path, outcome.is_from_base)
        arguments = outcome.arguments.given if outcome.arguments else None
        test = NodeId(place.parts, *split_names(rest), arguments)
        return Located("::".join(filter(None, (place.shown, rest))), test, place)

    def _find_place(self, path: str, is_from_base: bool) -> Place:
        if not path:
            return Place("", (), False)
        if is_from_base:
            return Place(path, resolve_path(path, self._base), True)
        starts = [self._start] if self._root else [self._start, Path.cwd()]
        start = next((folder for folder in starts if os.path.isfile(folder / path)), None)
        shown = path
        if self._root and not os.path.isabs(path):
            shown = os.path.normpath(self._root / path)
        parts = resolve_path(path, path_parts(str(start or self._start)))
        return Place(shown.replace("\\", "/"), parts, start is not None or os.path.isabs(path))

    def _undo_dots(self, classname: str, file: str | None) -> tuple[str, Parts]:
        """Dots join folders, the file and its classes alike. Known paths say which are which."""
        words = classname.split(".")
        hinted = [path_parts(file)] if file and file.endswith(".py") else []
        for end in range(len(words), 0, -1):
            dotted = ".".join(words[:end])
            for path in (*hinted, *self._by_stem.get(words[end - 1], ())):
                known = ".".join(path).removesuffix(".py")
                if f".{dotted}".endswith(f".{known}"):
                    above = dotted[: len(dotted) - len(known)].replace(".", "/")
                    return above + "/".join(path), tuple(words[end:])
            if os.path.isfile(self._start.joinpath(*words[: end - 1], f"{words[end - 1]}.py")):
                return "/".join(words[:end]) + ".py", tuple(words[end:])
        modules, classes = split_dotted(classname)
        # PyTorch's runner gives the class alone, and the file apart.
        if hinted and (not modules or hinted[0][-1] == f"{modules[-1]}.py"):
            return "/".join(hinted[0]), tuple(classes)
        return "/".join(modules) + ".py" if modules else "", tuple(classes)

    def completions(self, located: Located) -> Iterator[NodeId]:
        """Yield the test as it would be in each longer path of the rules that its own may be."""
        if located.place.is_certain:
            return
        test, given = located.test, path_parts(located.place.shown)
        for selector in self._rule_paths:
            path = selector.path
            if selector.is_folder:
                sizes = range(1, min(len(path), len(given)))
                longer = [(*path, *given[n:]) for n in sizes if path[-n:] == given[:n]]
                if len(given) < 2 and not self._root:  # a bare file name may be in any folder
                    longer = [(*path, *given)]
            else:
                fits = len(path) > len(given) and all(map(glob_matches, path[::-1], given[::-1]))
                longer = [(*path[: len(path) - len(given)], *given)] if fits else []
            for parts in longer:
                yield NodeId((*self._base, *parts), test.names, test.params, test.arguments)
