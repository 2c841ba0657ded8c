"""The command reference, from click's commands and from `pytest --help`."""

import inspect
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter

import click

from skipctl import cli

_SHARED_BY = 4
"""An option that this many commands have is described once, at the top."""


def table(headings, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))


def _option_table(options):
    rows = [
        (f"`{name}`".replace("|", r"\|"), " ".join(text.split()).replace("|", r"\|"))
        for name, text in options
    ]
    return table(("option", "meaning"), rows)


def _contexts(parent):
    """Yield a context for every command, and for the commands of a group after it."""
    for name in parent.command.list_commands(parent):
        context = click.Context(parent.command.get_command(parent, name), parent, name)
        yield context
        if isinstance(context.command, click.Group):
            yield from _contexts(context)


def _options(context):
    records = [
        p.get_help_record(context) for p in context.command.params if isinstance(p, click.Option)
    ]
    return [record for record in records if record]


def _paragraph(text):
    if not text.startswith("\b\n"):
        return text + "\n"
    heading, _, rest = text[2:].partition("\n")
    if heading.startswith("Example"):
        return f"```sh\n{textwrap.dedent(rest)}\n```\n"
    return f"```text\n{text[2:]}\n```\n"


def _section(context, shared):
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    parts = [f"## {context.command_path}\n", f"`{usage}`\n"]
    parts += map(_paragraph, inspect.cleandoc(command.help).split("\n\n"))
    if own := [option for option in _options(context) if option not in shared]:
        parts.append(_option_table(own))
    if names := [re.search(r"--[\w-]+", o[0])[0] for o in _options(context) if o in shared]:
        parts.append(f"[Shared options](#shared-options): `{'`, `'.join(names)}`.\n")
    return "\n".join(parts)


def commands():
    contexts = list(_contexts(click.Context(cli.group, info_name="skipctl")))
    uses = Counter(option for context in contexts for option in _options(context))
    shared = [option for option, number in uses.items() if number >= _SHARED_BY]
    index = [(f"[{name}](#skipctl-{name})", summary) for name, summary in cli.COMMANDS.items()]
    return "\n".join(
        [
            table(("command", "purpose"), index),
            "## Shared options\n",
            _option_table(shared),
            *(_section(context, shared) for context in contexts),
        ]
    )


def plugin_options():
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "SKIPCTL_"))}
    with tempfile.TemporaryDirectory() as empty:
        text = subprocess.check_output(
            [sys.executable, "-m", "pytest", "-p", "skipctl.plugin", "--help"],
            cwd=empty,
            # So wide that no description is wrapped.
            env={**variables, "COLUMNS": "1000", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            encoding="utf-8",
        )
    options = re.findall(r"(?m)^  (--skipctl-\S+)\s+(.+)", text)
    keys = re.findall(r"(?m)^  (skipctl_\w+) \(\w+\):\s+(.+)", text)
    return _option_table([*options, *((key, f"ini key: {meaning}") for key, meaning in keys)])
