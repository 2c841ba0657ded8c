from pathlib import Path

import click

from skipctl.cli import options
from skipctl.cli.handler import FINDINGS
from skipctl.cli.output import print_json, say, warn
from skipctl.database.inventory import read_inventory
from skipctl.features.triage import summary
from skipctl.features.triage.checking import CATEGORIES, Check, Expected, tests_of_run
from skipctl.features.triage.locating import Locator

_RED = ("new", "changed", "ambiguous")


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
@options.machine_options
@options.format_option("markdown")
def command(
    results: tuple[Path, ...],
    databases: options.Databases,
    root: Path | None,
    inventory: Path | None,
    earlier: tuple[Path, ...],
    choice: options.MachineChoice,
    output_format: str,
) -> int:
    """Sort JUnit XML, pytest logs or accuracy CSVs (files, folders, or - for stdin) into new,
    known, changed and now passing.

    Exits 1 on a new, changed or ambiguous failure, a test that vanished, and a run that was cut
    short or holds no tests.

    \b
    Examples:
      skipctl check results/ --target bmg-linux
      pytest -v | skipctl check - --root test/xpu --format markdown
    """
    catalog = databases.catalog()
    locator = Locator(catalog, root)
    listed = read_inventory(inventory, catalog.base) if inventory else {}
    expected = (
        Expected([*listed.items(), *tests_of_run(earlier, locator)])
        if inventory or earlier
        else None
    )
    check = Check(catalog.matcher(choice.resolve(catalog)), locator, expected, listed)
    check.read(results)
    warn(check.matcher.machine.warnings)
    vanished = check.vanished()
    if output_format == "json":
        causes = [
            {"category": category, "error": check.tests[tests[0]].error, "tests": tests}
            for category in _RED
            for tests in check.by_cause(category)
        ]
        ids = {category: check.ids(category) for category in CATEGORIES}
        print_json(
            {
                **ids,
                "vanished": vanished,
                "problems": check.problems,
                "causes": causes,
                "results": check.total,
            }
        )
    elif output_format == "markdown":
        print(summary.as_markdown(check), end="")
    else:
        for line in summary.as_lines(check):
            say(line)
    return FINDINGS if check.problems or vanished or any(map(check.ids, _RED)) else 0
