"""Options of the commands that run tests."""

import re

import click

from skipctl.cli.options import timeout_option


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write it like 2/8, counting from 1")
    return int(found[1]), int(found[2])


def _devices(text: str) -> list[tuple[int, ...]]:
    if not re.fullmatch(r"\d{1,3}((, ?|\+)\d{1,3})*", text):
        raise click.BadParameter("write it like 0,1, or 0+1,2+3 for groups")
    groups = list(dict.fromkeys(tuple(map(int, group.split("+"))) for group in text.split(",")))
    indices = [index for group in groups for index in group]
    if len(set(indices)) < len(indices):
        raise click.BadParameter("a device stands in two groups, or twice in one; name each once")
    return groups


timeout = timeout_option("For one run of one test.")
repeat = click.option(
    "--repeat", type=click.IntRange(1, 10_000), metavar="N", help="Runs of each test."
)
resume = click.option("--resume", is_flag=True, help="Go on with the run that -o holds.")
machine_name = click.option(
    "--machine-name", metavar="NAME", help="Tell this machine from others with the same facts."
)
jobs = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Processes that run tests at once (default: one per device).",
)
devices = click.option(
    "--devices",
    type=_devices,
    metavar="0,1",
    help="Give each process one of these GPUs, or one group, as in 0+1,2+3.",
)
shard = click.option("--shard", type=_shard, metavar="I/N", help="Run the Ith of N even parts.")
prestart = click.option(
    "--prestart/--no-prestart",
    default=True,
    help="Let the next process import while tests run. Turn it off if imports take GPU memory.",
)
