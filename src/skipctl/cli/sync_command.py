import os

import click

from skipctl.cli import options
from skipctl.cli.handler import FINDINGS
from skipctl.cli.output import print_json, print_table, say
from skipctl.edit.changes import locked
from skipctl.support.text import count
from skipctl.trackers.state import Record, TrackerState
from skipctl.trackers.sync import open_trackers, synchronize
from skipctl.trackers.tracker import DEFAULT_TIMEOUT


@click.command("sync")
@options.database_option
@click.option(
    "--timeout",
    type=click.FloatRange(0.01, 3600),
    default=DEFAULT_TIMEOUT,
    metavar="SECONDS",
    help="For one request.",
)
@options.format_option()
def command(databases: options.Databases, timeout: float, output_format: str) -> int:
    """Record each link's tracker state in trackers.json, for lint, list, verify and report.

    Addresses and tokens come from GITHUB_API_URL, GITHUB_TOKEN, JIRA_URL, JIRA_TOKEN and
    JIRA_EMAIL. Exits 1 if a tracker gave no answer; its tickets keep their last known state.

    \b
    Examples:
      skipctl sync
      JIRA_URL=https://jira.example.com skipctl sync --format json
    """
    folder = databases.folder()
    links = [link for issue in databases.catalog().issues for link in issue.links]
    with locked(folder), open_trackers(os.environ, timeout) as trackers:
        state, failures = synchronize(links, TrackerState.read(folder), trackers)
        state.write(folder)
    if output_format == "json":
        print_json(state.model_dump())
    else:
        if state.tickets:
            rows = [
                (r.url, r.state, r.resolution or "", _remark(r)) for r in state.tickets.values()
            ]
            print_table(("ticket", "state", "resolution", "remark"), rows)
        stale = sum(record.stale for record in state.tickets.values())
        say(f"{count(len(state.tickets), 'ticket')}, {stale} of them not reached")
    return FINDINGS if failures else 0


def _remark(record: Record) -> str:
    if record.stale:
        return f"{'' if record.state == 'unknown' else 'last known state; '}{record.problem}"
    return f"moved to {record.moved_to}" if record.moved_to else ""
