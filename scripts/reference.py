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
from skipctl.cli.options import condition_options, machine_options

_SHARED_BY = 3
"""An option that this many commands have is described once, at the top."""
_SET_INTRODUCTIONS = (
    "They describe one machine, in place of [detection](machines.md).",
    "They say on which machines a rule applies.",
)


def table(headings, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))


def _option_table(options):
    rows = [
        (f"`{name}`".replace("|", r"\|"), " ".join(text.split()).replace("|", r"\|"))
        for name, text in options
    ]
    return table(("option", "meaning"), rows)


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


def _options_of(decorator):
    return _options(click.Context(click.command()(decorator(lambda: None))))


def _flag(option):
    return re.search(r"--[\w-]+", option[0])[0]


def _section(context, sets, shared):
    command, own = context.command, _options(context)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    first, *rest = map(_paragraph, inspect.cleandoc(command.help).split("\n\n"))
    also = [f"`{_flag(option)}`" for option in own if option in shared]
    for title, members in sets.items():
        if set(members) <= set(own):
            also.append(f"the [{title.lower()}](#{_anchor(title)})")
            own = [option for option in own if option not in members]
    parts = [f"### {context.command_path}\n", f"`{usage}`, with {', '.join(also)}\n", first, *rest]
    if own := [option for option in own if option not in shared]:
        parts.append(_option_table(own))
    return "\n".join(parts)


def _anchor(title):
    return title.lower().replace(" ", "-")


def command_index():
    rows = [
        (job, ", ".join(f"[{name}](#skipctl-{name})" for name in names))
        for job, names in cli.JOBS.items()
    ]
    return table(("job", "commands"), rows)


def commands():
    parent = click.Context(cli.group, info_name="skipctl")
    contexts = {
        name: click.Context(cli.group.get_command(parent, name), parent, name)
        for name in cli.COMMANDS
    }
    sets = {
        "Machine options": _options_of(machine_options),
        "Condition options": _options_of(condition_options),
    }
    uses = Counter(option for context in contexts.values() for option in _options(context))
    for members in sets.values():
        for option in members:
            del uses[option]
    shared = [option for option, number in uses.items() if number >= _SHARED_BY]
    parts = ["### Shared options\n", _option_table(shared)]
    for (title, members), intro in zip(sets.items(), _SET_INTRODUCTIONS, strict=True):
        parts += [f"### {title}\n", f"{intro}\n", _option_table(members)]
    for job, names in cli.JOBS.items():
        parts += [f"## {job}\n", *(_section(contexts[name], sets, shared) for name in names)]
    return "\n".join(parts)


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
