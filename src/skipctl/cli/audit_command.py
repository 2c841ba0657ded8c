from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from skipctl.cli import handler, options, running_options
from skipctl.cli.output import inform, print_json, say, say_some, warn
from skipctl.cli.progress import VerifyProgress
from skipctl.features.audit.finding import Search, find_skips
from skipctl.features.audit.proving import Trial, described
from skipctl.features.verify.run import Request, Verification
from skipctl.results.evidence import SkipResult
from skipctl.support.text import count, shorten

_SKIPS_SHOWN = 50
_NOT_LOOKED_FOR = (
    "pytest.skip(), pytest.xfail(), skipTest() and the like in a test's body, which show only when "
    "it runs; give --run"
)


@click.command("audit", cls=options.PassesArgumentsOn)
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.database_option
@click.option("--verify", is_flag=True, help="Switch each skip off, and see what passes.")
@options.output_option("With --verify: write the evidence here, for prune.")
@click.option(
    "--run/--no-run",
    default=None,
    help="Run the tests, to find those that skip themselves (default: with --verify).",
)
@click.option("--unsafe", is_flag=True, help="Also run tests that are said to crash or hang.")
@click.option("--repeat", type=click.IntRange(1, 10_000), metavar="N", help="Runs of each test.")
@running_options.timeout
@running_options.jobs
@running_options.devices
@running_options.prestart
@click.option(
    "--machine-name", metavar="NAME", help="Tell this machine from others with the same facts."
)
@options.machine_options
@options.format_option()
def command(
    paths: tuple[str, ...],
    databases: options.Databases,
    verify: bool,
    output: Path | None,
    run: bool | None,
    unsafe: bool,
    output_format: str,
    **fields: Any,
) -> int:
    """List the skips and xfails that are written in test code and apply on this machine.

    It needs no database, and edits nothing. With --verify it switches each skip off, proves its
    tests as `verify` does, and calls it stale only if they all pass and it was there for a bug.

    \b
    Examples:
      skipctl audit tests/
      skipctl audit --verify -o audit.json -- -m "not slow"
    """
    if not verify and (output or unsafe):
        raise click.UsageError("-o and --unsafe need --verify")
    databases.check_output(output)
    request, database = Request(**fields), databases.load_or_start()
    matcher = database.catalog.matcher(request.choice.resolve(database.catalog))
    search = Search(
        paths, request.pytest_arguments, verify if run is None else run, request.timeout
    )
    findings = find_skips(database, matcher, search, inform)
    warn(findings.problems)
    extra = {
        "problems": findings.problems,
        "not_looked_for": [] if search.run else [_NOT_LOOKED_FOR],
    }
    if not verify:
        skips = described(database, findings)
        if output_format == "json":
            unset = {"verdict", "stale", "note", "results"}
            print_json({"skips": [skip.model_dump(exclude=unset) for skip in skips], **extra})
        else:
            _print_list(skips, has_run=search.run)
        return 0
    trial = Trial(findings, unsafe=unsafe)
    with trial.tests() as tests, VerifyProgress() as progress:
        verification = Verification(database, Request(given_tests=tests, **fields))
        evidence = trial.evidence(database, verification.run(progress))
    if output:
        evidence.write(output)
    if output_format == "json":
        print_json({**evidence.to_json(), **extra})
    else:
        _print_verdicts(evidence.skips, output)
    if evidence.stopped:
        inform(f"Stopped early: {evidence.stopped}")
        return handler.INTERRUPTED if verification.stop.is_interrupted else handler.FINDINGS
    return 0


def _line(skip: SkipResult, detail: str) -> str:
    said = shorten(" ".join((skip.reason or skip.comment).split()), 100) or "no reason given"
    tests = count(len(skip.tests), "test")
    return f"{skip.file}:{skip.line}: {skip.action}, {tests}, {detail}: {said}"


def _print_list(skips: Sequence[SkipResult], *, has_run: bool) -> None:
    say_some([_line(skip, skip.purpose) for skip in skips], 10 * _SKIPS_SHOWN, "")
    tests = {test for skip in skips for test in skip.tests}
    say(f"{count(len(skips), 'skip or xfail', 'skips and xfails')} on {count(len(tests), 'test')}")
    if not has_run:
        say(f"Not looked for: {_NOT_LOOKED_FOR}")
    if skips:
        say("To find the stale ones: skipctl audit --verify")


def _print_verdicts(skips: Sequence[SkipResult], output: Path | None) -> None:
    passing = [skip for skip in skips if skip.verdict == "fixed" and not skip.stale]
    sections = {
        "Stale": [skip for skip in skips if skip.stale],
        "Passes, but the code gives no reason: decide by hand": [
            skip for skip in passing if skip.purpose == "unknown"
        ],
        "Passes, but is there for another reason": [s for s in passing if s.purpose != "unknown"],
        "Still needed": [skip for skip in skips if skip.verdict not in ("fixed", "not-run")],
        "Not tried": [skip for skip in skips if skip.verdict == "not-run"],
    }
    for heading, own in sections.items():
        if own:
            say(f"{heading}:", bold=True)
            details = [s.purpose if s.verdict == "fixed" else s.note or s.verdict for s in own]
            say_some(list(map(_line, own, map(str, details))), _SKIPS_SHOWN)
    say(f"{len(sections['Stale']):,} of {count(len(skips), 'skip')} stale on this machine")
    if sections["Stale"]:
        say(f"For the edits: skipctl prune {output or 'EVIDENCE (write it with -o)'}")
