"""Where and how the suite's processes run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from skipctl.database.loading import Database
from skipctl.model.nodeid import path_parts, relative_path
from skipctl.support.errors import SkipctlError

_OPTIONS_WITH_A_PATH = {"-c", "-k", "-m", "-p"} | {
    f"--{name}" for name in ("rootdir", "confcutdir", "ignore", "deselect")
}


@dataclass(frozen=True)
class RunContext:
    base: Path
    """The folder that test ids start from."""
    folder: Path
    environment: Mapping[str, str]
    pytest_arguments: Sequence[str]
    timeout: float
    import_timeout: float | None = None

    def id_of(self, path: str | Path) -> str:
        return relative_path(path_parts(str(path)), path_parts(str(self.base)))

    def path_of(self, test: str) -> str:
        return os.path.abspath(self.base / test.partition("::")[0])


def suite_context(database: Database, user_arguments: Sequence[str]) -> RunContext:
    """Paths that the user gives replace the configured ones; other arguments add to them."""
    settings = database.config.verify
    home, folder = database.folder.parent, Path.cwd()
    paths = []
    if not _names_paths(user_arguments):
        if settings.paths or settings.cwd or home in folder.parents:
            folder = home / (settings.cwd or "")
        paths = [str(home / path) if settings.cwd else path for path in settings.paths]
    if not folder.is_dir():
        raise SkipctlError("`verify.cwd` names this, but there is no such folder", folder)
    arguments = [*paths, *settings.pytest_args, *user_arguments]
    environment = {**os.environ, **settings.env}
    return RunContext(
        home, folder, environment, arguments, settings.timeout, settings.import_timeout
    )


def _names_paths(arguments: Sequence[str]) -> bool:
    return any(
        before not in _OPTIONS_WITH_A_PATH and os.path.exists(argument.partition("::")[0])
        for before, argument in zip(["", *arguments], arguments, strict=False)
    )
