"""Find the suite's files and tests, surviving files that fail, crash or hang on import."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skipctl.database.loading import Database
from skipctl.model.nodeid import Arguments, NodeId, Parts, path_parts, split_names
from skipctl.model.outcome import Outcome, Status
from skipctl.rules.selectors import Selector
from skipctl.runners.supervisor import Launcher, ProcessResult, StopSignal
from skipctl.support.errors import SkipctlError, display_path

_OPTIONS_WITH_A_PATH = {
    "-c",
    "-k",
    "-m",
    "-p",
    "--rootdir",
    "--confcutdir",
    "--ignore",
    "--deselect",
}


@dataclass
class SuiteFile:
    path: str
    tests: list[NodeId] = field(default_factory=list)
    deselected: set[str] = field(default_factory=set)
    failure: Outcome | None = None
    """Why it could not be imported."""

    @property
    def parts(self) -> Parts:
        return path_parts(self.path)


@dataclass
class Listing:
    files: list[str]
    broken_folders: list[str]
    named_tests: dict[str, list[str]]
    """For files of which the arguments name only some tests."""


def suite_launcher(database: Database, user_arguments: Sequence[str], stop: StopSignal) -> Launcher:
    """Paths that the user gives replace the configured ones; other arguments add to them."""
    settings = database.config.verify
    home, here = database.folder.parent, Path.cwd()
    names_paths = any(
        before not in _OPTIONS_WITH_A_PATH and os.path.exists(argument.partition("::")[0])
        for before, argument in zip(["", *user_arguments], user_arguments, strict=False)
    )
    is_at_home = not names_paths and bool(settings.paths or settings.cwd or home in here.parents)
    folder = home / (settings.cwd or "") if is_at_home else here
    if not folder.is_dir():
        raise SkipctlError("`verify.cwd` names this, but there is no such folder", folder)
    paths = (
        []
        if names_paths
        else [str(home / path) if settings.cwd else path for path in settings.paths]
    )
    return Launcher(
        folder=folder,
        environment={**os.environ, **settings.env},
        pytest_arguments=[*paths, *settings.pytest_args, *user_arguments],
        timeout=settings.timeout,
        import_timeout=settings.import_timeout,
        stop=stop,
    )


def _cannot_collect(ending: ProcessResult) -> SkipctlError:
    cause = "" if ending.is_clean else ending.as_failure()[1].partition("\n")[0]
    output = "\n".join(ending.output.splitlines()[-12:])
    return SkipctlError(
        f"pytest could not collect the suite; check `verify.paths` and the arguments. "
        f"{cause}\n{output}"
    )


def _has_finished(ending: ProcessResult) -> bool:
    """A crash while the interpreter shuts down does not undo a collection."""
    return any(event["event"] == "end" and event["status"] in (0, 1, 5) for event in ending.events)


def list_files(launcher: Launcher) -> Listing:
    """Ask pytest which files it would collect, without importing them."""
    ending = launcher.pytest("list")
    if not _has_finished(ending):
        raise _cannot_collect(ending)
    listing = Listing([], [], {})
    for event in ending.events:
        if event["event"] == "import":
            listing.files.append(event["file"])
        elif event["event"] == "unimportable" and event["outcome"] == "failed":
            listing.broken_folders.append(f"{display_path(event['file'])}: {event['error']}")
        elif event["event"] == "session":
            whole = [Path(path) for path, name in event["arguments"] if not name]
            for path, name in event["arguments"]:
                if not any(Path(path).is_relative_to(other) for other in whole):
                    listing.named_tests.setdefault(path, []).append(name)
    listing.files = list(dict.fromkeys(listing.files))
    return listing


def collect_files(
    launcher: Launcher, listing: Listing, together: list[str], apart: list[str]
) -> list[SuiteFile]:
    """Import `together` in one process. A file that fails there, and each of `apart`, gets its
    own.
    """
    found: dict[str, SuiteFile] = {}
    together, apart = list(together), list(apart)
    while len(together) > 1:
        ending = launcher.pytest("collect", together)
        if _has_finished(ending):
            found = _read_collection(ending, together)
            apart += [
                f.path for f in found.values() if f.failure and f.failure.status is Status.FAILED
            ]
            together = []
            break
        imported = [
            e["file"] for e in ending.events if e["event"] == "import" and e["file"] in together
        ]
        if not imported:
            break
        together.remove(imported[-1])
        apart.append(imported[-1])
    for path in (*together, *apart):
        found.update(_read_collection(launcher.pytest("collect", [path]), [path]))
    for path, names in listing.named_tests.items():
        named = [Selector(("*",), *split_names(name)) for name in names]
        for test in found[path].tests if path in found else ():
            if not any(selector.matches_names(test) for selector in named):
                found[path].deselected.add(test.qualified_name)
    return [found[path] for path in listing.files if path in found]


def _read_collection(ending: ProcessResult, paths: list[str]) -> dict[str, SuiteFile]:
    files = {path: SuiteFile(path) for path in paths}
    imported = set()
    for event in ending.events:
        file = files.get(event.get("file", ""))
        if file is None:
            continue
        imported.add(file.path)
        if event["event"] == "unimportable":
            file.failure = Outcome("", event["outcome"], error=event["error"])
        for names, params, arguments, is_selected in event.get("tests", ()):
            given = Arguments.from_json(arguments).given if arguments else None
            path = file.tests[0].path if file.tests else file.parts
            file.tests.append(NodeId(path, tuple(names), params, given))
            if not is_selected:
                file.deselected.add(file.tests[-1].qualified_name)
    for file in files.values():
        if file.path not in imported:
            file.failure = Outcome(
                "", Status.SKIPPED, error=f"pytest did not reach it\n{ending.output}"
            )
        elif not _has_finished(ending) and not file.failure:
            outcome, error = ending.as_failure(" on import")
            file.failure = Outcome("", outcome, error=error, seconds=ending.silent_seconds)
    return files


def whole_suite(database: Database, launcher: Launcher, listing: Listing) -> list[str] | None:
    """List the files of a run without the user's arguments. None: they cannot be known."""
    plain = suite_launcher(database, (), launcher.stop)
    if list(plain.pytest_arguments) != list(launcher.pytest_arguments):
        try:
            default = list_files(replace(plain, environment=launcher.environment))
        except SkipctlError:
            return None
        listing = Listing([*listing.files, *default.files], default.broken_folders, {})
    return None if listing.broken_folders else list(dict.fromkeys(listing.files))
