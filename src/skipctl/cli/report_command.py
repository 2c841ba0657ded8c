import os
from pathlib import Path

import click

from skipctl.cli import options
from skipctl.cli.output import print_json, say, warn
from skipctl.cli.prune_command import trust_stated_option
from skipctl.database.inventory import read_inventory
from skipctl.database.outputs import evidence_files
from skipctl.features.prune.evidence_set import EvidenceSet, read_all
from skipctl.features.prune.proposal import Options, propose
from skipctl.features.report.page import render
from skipctl.support.writing import write_atomically


@click.command("report")
@options.database_option
@options.output_option("The page to write.", required=True)
@options.inventory_option
@click.option(
    "--evidence",
    type=options.PATH,
    metavar="PATH",
    multiple=True,
    help="Evidence, to show what is ready to retire.",
)
@trust_stated_option
@options.format_option()
def command(
    databases: options.Databases,
    output: Path,
    inventory: Path | None,
    evidence: tuple[Path, ...],
    trust_stated: bool,
    output_format: str,
) -> None:
    """Write one HTML page about the database. It needs no server and no network.

    \b
    Examples:
      skipctl report -o known-issues.html
      skipctl report -o known-issues.html --inventory tests.txt.gz --evidence evidence/
    """
    databases.check_output(output, [inventory, *evidence_files(evidence)])
    catalog = databases.catalog()
    edits = None
    if evidence:
        database = databases.load()
        days = database.config.prune.max_age_days
        results = EvidenceSet(database, read_all(evidence), days, trust_stated=trust_stated)
        edits = propose(database, results, Options()).edits
        warn(f"set aside: {entry}" for entry in results.set_aside)
    write_atomically(
        output, render(catalog, read_inventory(inventory, catalog.base) if inventory else {}, edits)
    )
    if output_format == "json":
        print_json({"output": os.fspath(output), "issues": len(catalog.issues)})
    else:
        say(f"Wrote {output}")
