import datetime
from typing import Any

import click

from skipctl.cli import options
from skipctl.cli.output import print_json, print_table, say
from skipctl.rules.rules import KINDS, Issue
from skipctl.support.errors import display_path
from skipctl.support.text import shorten
from skipctl.trackers.state import TrackerState

_STATES = ("open", "closed", "unknown", "expired")


@click.command("list")
@options.database_option
@click.option("--owner", metavar="NAME", help="Only this owner's.")
@click.option("--kind", type=click.Choice(KINDS, case_sensitive=False), help="Only this kind.")
@click.option(
    "--state",
    type=click.Choice(_STATES, case_sensitive=False),
    help="By the tickets' state (see sync), or past `expires`.",
)
@click.option("--here", is_flag=True, help="Only those with a rule for this machine.")
@options.machine_options
@options.format_option()
def command(
    databases: options.Databases,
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
      skipctl list --owner @xpu-ops --state closed --format json
    """
    catalog = databases.catalog()
    machine = choice.resolve(catalog) if here or choice.is_given else None
    today = datetime.date.today().isoformat()
    entries = []
    for database in catalog.databases:
        trackers = TrackerState.read(database.folder)
        for issue in database.ruleset.issues:
            entry = _entry(issue, trackers, today)
            owners = (issue.owner or "").lower().replace("@", "")
            if (
                (machine is None or any(rule.covers(machine) for rule in issue.rules))
                and (
                    owner is None
                    or owner.lower().lstrip("@") in (owners, *owners.replace(",", " ").split())
                )
                and kind in (None, issue.kind)
                and (entry["expired"] if state == "expired" else state in (None, entry["state"]))
            ):
                entries.append(entry)
    if output_format == "json":
        print_json({"issues": entries})
    elif entries:
        print_table(
            ("id", "kind", "actions", "title", "state", "link"),
            [
                (
                    e["id"],
                    e["kind"],
                    ", ".join(e["actions"]),
                    shorten(e["title"], 90),
                    e["state"],
                    *(e["links"] or [""])[:1],
                )
                for e in entries
            ],
        )
    else:
        say("No known issue matches.")


def _entry(issue: Issue, trackers: TrackerState, today: str) -> dict[str, Any]:
    return {
        **{
            key: getattr(issue, key)
            for key in ("id", "title", "links", "kind", "owner", "opened", "expires")
        },
        "file": display_path(issue.file),
        "actions": sorted({rule.action for rule in issue.rules}),
        "state": trackers.of_issue(issue),
        "expired": issue.expires is not None and issue.expires < today,
    }
