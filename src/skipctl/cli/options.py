"""Options that several commands share."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skipctl.cli import completion
from skipctl.database import layout, outputs
from skipctl.database.cache import open_catalog
from skipctl.database.choice import MachineChoice as MachineChoice
from skipctl.database.compiled import Catalog
from skipctl.machine.resolve import Overrides
from skipctl.support.errors import SkipctlError, unknown_word
from skipctl.support.writing import check_writable

if TYPE_CHECKING:
    from skipctl.database.loading import Database

Function = Callable[..., Any]

PATH = click.Path(path_type=Path, allow_dash=True)
_FOR_PYTEST = "Arguments for pytest go after `--`."


def words(choices: Sequence[str]) -> Callable[[str], list[str]]:
    """Return the type of an option that takes one word or several, separated by commas."""

    def read(text: str) -> list[str]:
        given = [word.strip().lower() for word in text.split(",")]
        for word in given:
            if word not in choices:
                raise ValueError(unknown_word("word", word, choices))
        return given

    return read


def issue_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", text):
        raise ValueError("use letters, digits, '.', '-' and '/'")
    return re.sub(r"\.ya?ml$", "", text)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write it as NAME=VALUE")
    return name, value


@dataclass(frozen=True)
class Databases:
    """The databases that the user named, if any."""

    named: Sequence[Path]

    def folders(self) -> list[Path]:
        if self.named:
            return list(self.named)
        if nearest := layout.nearest_database(Path.cwd()):
            return [nearest]
        raise SkipctlError(
            "no skiplists/ folder here or above; give --db DIR, or start one with `skipctl init`"
        )

    def exist(self) -> bool:
        return bool(self.named or layout.nearest_database(Path.cwd()))

    def catalog(self) -> Catalog:
        return open_catalog(self.folders())

    def folder(self) -> Path:
        first, *others = self.folders()
        if others:
            raise SkipctlError("this command works on one database; name it with one --db")
        return first

    def tidy(self) -> None:
        """Every command that may write does this, even if it then has nothing to write."""
        for folder in self.folders() if self.exist() else ():
            outputs.tidy_database(folder)

    def check_output(
        self, output: Path | None, inputs: Iterable[Path | None] = (), *, is_python: bool = False
    ) -> None:
        """Call this before any work, for each file that the user asks to have written."""
        if output:
            folders = self.folders() if self.exist() else []
            outputs.check_not_an_input(output, folders, filter(None, inputs), is_python=is_python)
            check_writable(output)
            self.tidy()

    def load(self, *, to_write: bool = False) -> Database:
        from skipctl.database.loading import load_database

        if to_write:
            _lock(self.folder())
        return load_database(self.folder())

    def load_or_start(self, *, to_write: bool = False) -> Database:
        """A database that does not exist yet is empty, until something is written to it."""
        from skipctl.database.loading import load_database

        folder = self.folder() if self.exist() else Path(layout.DEFAULT_FOLDER)
        if to_write:
            _lock(folder)
        return load_database(folder, None if folder.exists() else {})


def _lock(folder: Path) -> None:
    """Hold the lock from the reading on, so that commands at once take turns."""
    from skipctl.edit.changes import locked

    click.get_current_context().with_resource(locked(folder))


def database_option(function: Function) -> Function:
    def wrap(
        _context: click.Context, _parameter: click.Parameter, given: Sequence[Path]
    ) -> Databases:
        return Databases(
            given or [Path(f) for f in layout.split_folders(os.getenv("SKIPCTL_DB", ""))]
        )

    text = "The database (default: SKIPCTL_DB, else the nearest skiplists/ upward)."
    return click.option(
        "--db", "databases", type=PATH, metavar="DIR", multiple=True, callback=wrap, help=text
    )(function)


def format_option(*others: str) -> Callable[[Function], Function]:
    choice = click.Choice(["text", "json", *others], case_sensitive=False)
    return click.option(
        "--format", "output_format", type=choice, default="text", help="How to print the result."
    )


def inventory_option(function: Function) -> Function:
    text = "The tests that exist: from `skipctl collect`, or plain ids."
    return click.option("--inventory", type=PATH, metavar="FILE", help=text)(function)


def root_option(function: Function) -> Function:
    text = "The folder that the results' paths start from, such as pytest's rootdir."
    return click.option("--root", type=PATH, metavar="DIR", help=text)(function)


def output_option(text: str, *, required: bool = False) -> Callable[[Function], Function]:
    return click.option("-o", "--output", type=PATH, metavar="FILE", required=required, help=text)


_MACHINE_OPTIONS = (
    click.option(
        "--platform", metavar="NAME", help="A platform, alias or PCI id, instead of detection."
    ),
    click.option("--os", "system", metavar="NAME", help="linux, windows or macos."),
    click.option("--driver", metavar="[SCALE=]VERSION", multiple=True, help="The driver version."),
    click.option("--tag", metavar="TAG", multiple=True, help="A tag of the machine, such as lts."),
    click.option("--package", metavar="NAME=VERSION", multiple=True, help="A package's version."),
    click.option("--device", metavar="BACKEND[:INDEX]", help="Choose among several GPUs."),
    click.option(
        "--target",
        metavar="NAME",
        help="A machine from the configuration.",
        shell_complete=completion.targets,
    ),
)


def machine_options(function: Function) -> Function:
    @functools.wraps(function)
    def with_choice(**given: Any) -> Any:
        names = ("platform", "system", "driver", "tag", "package", "device")
        overrides = Overrides(*(given.pop(name) for name in names))
        return function(choice=MachineChoice(overrides, given.pop("target")), **given)

    for option in reversed(_MACHINE_OPTIONS):
        option(with_choice)
    return with_choice


_CONDITION_OPTIONS = (
    click.option("--platform", metavar="NAME", multiple=True, help="Where it fails."),
    click.option(
        "--os", "system", metavar="NAME", multiple=True, help="The system on which it fails."
    ),
    click.option("--tag", metavar="TAG", multiple=True, help="Only on machines with this tag."),
    click.option(
        "--driver",
        metavar="[SCALE=]RANGE",
        multiple=True,
        help="Only on these drivers, as in '<1.6.34666'.",
    ),
    click.option(
        "--package",
        type=assignment,
        metavar="NAME=RANGE",
        multiple=True,
        help="Only with these versions.",
    ),
    click.option(
        "--target",
        metavar="NAME",
        help="Only on this machine of the configuration.",
        shell_complete=completion.targets,
    ),
)


def condition_options(function: Function) -> Function:
    """The flags that say where a rule applies. They are named as the fields of `ConditionFlags`."""
    for option in reversed(_CONDITION_OPTIONS):
        option(function)
    return function


class PassesArgumentsOn(click.Command):
    """Gives the command what follows `--` as `pytest_arguments`, apart from its own arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.allow_extra_args = True
        try:
            rest = super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()} {_FOR_PYTEST}", ctx) from None
        if rest and not ctx.resilient_parsing:
            raise click.UsageError(f"Unexpected argument {rest[0]!r}. {_FOR_PYTEST}", ctx)
        ctx.params["pytest_arguments"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PYTEST ARGS]"]
