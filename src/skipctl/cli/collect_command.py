from __future__ import annotations

import os
from pathlib import Path

import click

from skipctl.cli import options
from skipctl.cli.handler import FINDINGS
from skipctl.cli.output import print_json, say, warn
from skipctl.database.inventory import write_inventory
from skipctl.model.nodeid import NodeId
from skipctl.rules.signatures import headline
from skipctl.runners import suite
from skipctl.runners.supervisor import StopSignal
from skipctl.support.errors import SkipctlError, display_path
from skipctl.support.text import count
from skipctl.support.writing import check_writable


@click.command("collect", cls=options.PassesArgumentsOn)
@options.database_option
@options.output_option("The inventory to write; gzipped if its name ends in .gz.", required=True)
@options.format_option()
def command(
    databases: options.Databases, output: Path, output_format: str, pytest_arguments: list[str]
) -> int:
    """Write an inventory: the tests that exist, hidden or not.

    Exits 1 if a file cannot be imported and no rule for the whole file accounts for it.

    \b
    Examples:
      skipctl collect -o tests.txt.gz
      skipctl collect -o tests.txt -- test/xpu -m "not slow"
    """
    check_writable(output)
    database = databases.load_or_start()
    launcher = suite.suite_launcher(database, pytest_arguments, StopSignal())
    listing = suite.list_files(launcher)
    files = suite.collect_files(launcher, listing, listing.files, [])
    tests = [t for file in files for t in file.tests if t.qualified_name not in file.deselected]
    broken = {file.path: file for file in files if file.failure and file.failure.is_failure}
    problems = [
        f"{display_path(path)}: {headline(f.failure.error)}"
        for path, f in broken.items()
        if f.failure
    ]
    warn(f"not in the inventory: {problem}" for problem in (*listing.broken_folders, *problems))
    if not tests:
        raise SkipctlError(
            "pytest collected no test; give the suite after `--`, or set `verify.paths`"
        )
    write_inventory(output, tests, database.catalog.base)
    if output_format == "json":
        print_json(
            {
                "output": os.fspath(output),
                "tests": len(tests),
                "unimportable": list(map(display_path, broken)),
            }
        )
    else:
        say(f"Wrote {count(len(tests), 'test')} of {count(len(files), 'file')} to {output}")
    is_known = all(database.ruleset.hits(NodeId(file.parts, ())) for file in broken.values())
    return 0 if is_known and not listing.broken_folders else FINDINGS
