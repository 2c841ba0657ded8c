import re
from pathlib import Path
from typing import Any

import click

from skipctl.cli import handler, options
from skipctl.cli.output import inform, print_json, print_table, say, say_some, warn
from skipctl.cli.progress import ProgressDisplay
from skipctl.features.verify.advice import Advice, advise
from skipctl.features.verify.run import Request, Verification
from skipctl.machine.facts import Machine
from skipctl.results.evidence import VERDICTS, Evidence, Result
from skipctl.rules.rules import KINDS
from skipctl.rules.signatures import headline
from skipctl.support.text import shorten
from skipctl.support.writing import check_writable

_TESTS_SHOWN = 20
_SECONDS_PER = {"": 1, "s": 1, "m": 60, "h": 3600}


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError("write it like 2/8, counting from 1")
    return int(found[1]), int(found[2])


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smh]?)", text.lower())
    if not found or not float(found[1]):
        raise ValueError("write it like 90s, 45m or 2h")
    return float(found[1]) * _SECONDS_PER[found[2]]


def _devices(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,3}(, ?\d{1,3})*", text):
        raise ValueError("write it like 0,1")
    return list(dict.fromkeys(map(int, text.split(","))))


def _flatten(_context: click.Context, _option: click.Option, lists: list[list[str]]) -> list[str]:
    return [word for words in lists for word in words]


@click.command("verify", cls=options.PassesArgumentsOn)
@click.argument("issues", metavar="[ISSUE]...", nargs=-1)
@options.database_option
@options.output_option("Write the evidence here, as it comes in.")
@click.option(
    "--kind",
    "kinds",
    callback=_flatten,
    type=options.words(KINDS),
    metavar="KIND",
    multiple=True,
    help=f"Only these: {', '.join(KINDS)}.",
)
@click.option("--closed", is_flag=True, help="Only issues whose tickets are closed (see sync).")
@click.option("--repeat", type=click.IntRange(1, 10_000), metavar="N", help="Runs of each test.")
@click.option(
    "--flaky-repeat", type=click.IntRange(1, 10_000), metavar="N", help="Runs of a flaky test."
)
@click.option("--timeout", type=_seconds, metavar="TIME", help="For one run of one test.")
@click.option("--isolate", is_flag=True, help="Give every run a process of its own.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Children at once (default: one per device).",
)
@click.option("--devices", type=_devices, metavar="0,1", help="Give each child one of these GPUs.")
@click.option("--shard", type=_shard, metavar="I/N", help="Run the Ith of N even parts.")
@click.option(
    "--budget",
    "--time-budget",
    type=_seconds,
    metavar="TIME",
    help="Stop after this long, as in 45m.",
)
@click.option("--resume", is_flag=True, help="Keep the finished results that are in -o FILE.")
@click.option(
    "--if-changed",
    type=options.PATH,
    metavar="EVIDENCE",
    help="Run only if the driver, packages or rules differ from that run's.",
)
@click.option(
    "--fail-on",
    callback=_flatten,
    type=options.words(VERDICTS),
    metavar="VERDICT",
    multiple=True,
    help=f"Exit 1 on: {', '.join(VERDICTS)}.",
)
@click.option(
    "--machine-name", metavar="NAME", help="Tell this machine from others with the same facts."
)
@options.inventory_option
@options.machine_options
@options.format_option()
def command(
    databases: options.Databases,
    if_changed: Path | None,
    fail_on: list[str],
    output_format: str,
    **fields: Any,
) -> int:
    """Re-run what the rules hide here with the rules off, and say what can go.

    Exits 0 whatever the verdicts, unless --fail-on names one or the GPU breaks. Issues of the kind
    `unsupported` run only when named, or with --kind unsupported.

    \b
    Examples:
      skipctl verify -o evidence.json
      skipctl verify fp64-on-arc --repeat 5 -- -k float16
      skipctl verify --devices 0,1 --shard 2/8 --budget 2h --resume -o shard-2.json
    """
    request = Request(**fields)
    if request.resume and not request.output:
        raise click.UsageError("--resume needs -o FILE, the evidence to go on with")
    if request.output:
        check_writable(request.output)
    database = databases.load()
    verification = Verification(database, request)
    warn(verification.matcher.machine.warnings)
    changes = verification.changes_since(if_changed) if if_changed else []
    if if_changed and not changes:
        inform(f"Nothing to do: the driver, packages and rules are those of {if_changed}")
        evidence = verification.header
    else:
        if changes:
            inform(f"Differs from {if_changed}: {', '.join(changes)}")
        with ProgressDisplay() as progress:
            evidence = verification.run(progress)
        if output_format == "text":
            advice = advise(database.issues, evidence, verification.matcher)
            _print_advice(advice, verification.matcher.machine, evidence, request.output)
    if output_format == "json":
        print_json(evidence.to_json())
    if evidence.stopped:
        inform(f"Stopped early: {evidence.stopped}")
        if verification.stop.is_interrupted:
            return handler.INTERRUPTED
    if verification.is_gpu_broken or any(result.verdict in fail_on for result in evidence.results):
        return handler.FINDINGS
    return 0


def _detail(result: Result) -> str:
    errors = [headline(attempt.error) for attempt in result.runs if attempt.is_failure]
    detail = result.note or (errors[0] if errors else "")
    return f"{result.verdict}: {result.test}" + (f" ({shorten(detail, 120)})" if detail else "")


def _print_advice(
    advice: list[Advice], machine: Machine, evidence: Evidence, output: Path | None
) -> None:
    if not advice:
        say("No result." if evidence.stopped else "No chosen rule hides a test on this machine.")
        return
    verdicts = [verdict for verdict in VERDICTS if any(entry.counts[verdict] for entry in advice)]
    say()
    print_table(
        ("known issue", *verdicts, "what to do"),
        [(a.issue.id, *(a.counts[v] or "" for v in verdicts), "; ".join(a.steps)) for a in advice],
    )
    for entry in advice:
        if entry.notable:
            say()
            say(f"{entry.issue.id}: {entry.issue.title}", bold=True)
            say_some([_detail(result) for result in entry.notable], _TESTS_SHOWN)
    if any(entry.counts["fixed"] for entry in advice):
        say()
        evidence_name = output or "EVIDENCE (write it with -o)"
        say(
            f"This is proof for {machine.describe()} only. For the edits: skipctl prune "
            f"{evidence_name}"
        )
