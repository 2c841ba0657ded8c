from typing import Any

import click

from skipctl.cli import options
from skipctl.cli.output import print_json, print_table, say
from skipctl.features.listing import STATES, IssueFilter, list_issues
from skipctl.rules.rules import KINDS
from skipctl.support.text import shorten


@click.command("list")
@options.database_option
@click.option(
    "--search",
    metavar="TEXT",
    help="Only those with this text in their name, title, notes, links, errors or selectors, in "
    "any case, or with a pattern that selects this test.",
)
@click.option("--owner", metavar="NAME", help="Only this owner's.")
@click.option("--kind", type=click.Choice(KINDS, case_sensitive=False), help="Only this kind.")
@click.option(
    "--state",
    type=click.Choice(STATES, case_sensitive=False),
    help="By the tickets' state (see sync), or past `expires`.",
)
@click.option("--here", is_flag=True, help="Only those with a rule for this machine.")
@options.machine_options
@options.format_option()
def command(
    databases: options.Databases,
    search: str | None,
    owner: str | None,
    kind: str | None,
    state: str | None,
    here: bool,
    choice: options.MachineChoice,
    output_format: str,
) -> None:
    """List known issues: all, or those with a rule for the machine that the options describe.

    \b
    Examples:
      skipctl list --platform bmg --os windows
      skipctl list --search intel/torch-xpu-ops#1150
      skipctl list --owner @xpu-ops --state closed --format json
    """
    catalog = databases.catalog()
    machine = choice.resolve(catalog) if here or choice.is_given else None
    entries = list_issues(catalog, IssueFilter(machine, owner, kind, state, search))
    if output_format == "json":
        print_json({"issues": entries})
    elif entries:
        print_table(("id", "kind", "actions", "title", "state", "link"), map(_row, entries))
    else:
        say("No known issue matches.")


def _row(entry: dict[str, Any]) -> tuple[str, ...]:
    actions, title = ", ".join(entry["actions"]), shorten(entry["title"], 90)
    link = entry["links"][0] if entry["links"] else ""
    return entry["id"], entry["kind"], actions, title, entry["state"], link
