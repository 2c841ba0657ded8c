from pathlib import Path

import click

from skipctl.cli import options
from skipctl.cli.handler import FINDINGS
from skipctl.cli.history_options import address_of, history_option
from skipctl.cli.output import print_json, print_table, say, warn
from skipctl.features.triage import summary
from skipctl.features.triage.check_json import as_json
from skipctl.features.triage.checking import Check, CheckRequest, check_results

background_option = history_option("Say which new failures have flaked before, or were retired.")


@click.command("check")
@click.argument("results", nargs=-1, required=True, type=options.PATH)
@options.database_option
@options.root_option
@options.inventory_option
@click.option(
    "--earlier",
    "--baseline",
    type=options.PATH,
    metavar="RESULTS",
    multiple=True,
    help="An earlier run, whose tests must not vanish.",
)
@background_option
@options.machine_options
@options.format_option("markdown")
def command(
    results: tuple[Path, ...],
    databases: options.Databases,
    root: Path | None,
    inventory: Path | None,
    earlier: tuple[Path, ...],
    history: str | None,
    choice: options.MachineChoice,
    output_format: str,
) -> int:
    """Sort JUnit XML, pytest logs or accuracy CSVs (files, folders, or - for stdin) into new,
    known, changed and now passing.

    Each file is judged for the machine that it records, else for this one; the machine options
    replace either. Results of several machines also give a table of causes against machines.
    Exits 1 on a new, changed or ambiguous failure, a test that vanished or that a fatal error left
    untested, and a run that was cut short or holds no tests.

    \b
    Examples:
      skipctl check results/ --target bmg-linux
      skipctl check bmg/ pvc/ --history
      pytest -v | skipctl check - --root test/xpu --format markdown
    """
    catalog = databases.catalog()
    address = None if history is None else address_of(history, databases)
    check = check_results(catalog, CheckRequest(results, choice, root, inventory, earlier, address))
    warn(check.warnings)
    return print_check(check, output_format)


def print_check(check: Check, output_format: str) -> int:
    if check.background:
        warn(check.background.warnings)
    if output_format == "json":
        print_json(as_json(check))
    elif output_format == "markdown":
        print(summary.as_markdown(check), end="")
    else:
        if table := summary.as_table(check):
            say(f"{summary.TABLE_HEADING}:")
            print_table(table[0], table[1:])
            say()
        for line in summary.as_lines(check):
            say(line)
    return FINDINGS if check.has_failed else 0
