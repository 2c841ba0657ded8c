"""The command line. A command's module is imported only when it runs, to keep start-up quick."""

import atexit
import gc
import importlib
import os
from typing import TYPE_CHECKING

import click

from skipctl import __version__
from skipctl.cli.handler import run_guarded
from skipctl.support.errors import unknown_word

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMMANDS = {
    "init": "Start a database.",
    "detect": "Show this machine's facts, and the source of each.",
    "list": "List known issues.",
    "explain": "Show the decision for a test, and why.",
    "collect": "Write an inventory of the tests that exist.",
    "run": "Run the suite with the rules on, through crashes and GPU faults.",
    "verify": "Re-run what the rules hide here, and write the evidence.",
    "audit": "List the skips that are written in test code, and find the stale ones.",
    "prune": "Turn evidence from many machines into edits.",
    "lint": "Check the database, and the impact of a change.",
    "check": "Sort a finished run's failures into new and known.",
    "record": "Store finished runs in the history.",
    "history": "Show how often a test fails, since when, and what changed.",
    "env": "Print a test's workaround variables for a shell.",
    "add": "Write a known issue from flags, results or a bug report.",
    "edit": "Change a known issue's tests, machines, fields or name.",
    "remove": "Delete known issues.",
    "import": "Import today's skip lists.",
    "export": "Write one machine's rules in another tool's format.",
    "sync": "Record the state of each linked ticket.",
    "report": "Write one self-contained HTML page.",
    "schema": "Print the JSON Schema.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            raise click.UsageError(unknown_word("command", cmd_name, COMMANDS), ctx)
        command: click.Command = importlib.import_module(f"skipctl.cli.{cmd_name}_command").command
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        # click would import every command for its help.
        names = (name for name in COMMANDS if name.startswith(incomplete))
        flags = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name]) for name in names), *flags]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    "skipctl",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="skipctl %(version)s")
def group() -> None:
    """Manage the known issues of a test suite that runs on many GPUs.

    \b
    Examples:
      skipctl init
      pytest --skipctl-db skiplists
      skipctl verify -o evidence.json

    Exit status: 0 fine, 1 findings, 2 bad usage or input.
    """


def main() -> None:
    atexit.register(gc.freeze)  # Python would search all that was loaded for garbage, only to exit
    if instruction := os.environ.get("_SKIPCTL_COMPLETE"):
        from skipctl.cli.completion import complete

        raise SystemExit(complete(group, instruction))
    raise SystemExit(run_guarded(group))
