import re
from dataclasses import replace
from typing import Any

import click

from skipctl.cli import options
from skipctl.cli.history_options import optional_history
from skipctl.cli.output import inform, print_json, say
from skipctl.features.triage.add_request import Request
from skipctl.features.triage.adding import add_issue
from skipctl.history.address import Address
from skipctl.rules.rules import ACTIONS, KINDS
from skipctl.support.errors import display_path


def _issue_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", text):
        raise ValueError("use letters, digits, '.', '-' and '/'")
    return re.sub(r"\.ya?ml$", "", text)


@click.command("add")
@options.database_option
@click.option(
    "--from",
    "sources",
    metavar="PATH|URL",
    multiple=True,
    help="Results or their folder (repeat for several machines), a bug report (- for stdin), or a "
    "ticket.",
)
@click.option("--title", help="What is wrong, in one line.")
@click.option(
    "--id", "issue_id", type=_issue_id, metavar="NAME", help="The file to write, or to extend."
)
@click.option(
    "--link", metavar="URL", multiple=True, help="The ticket. A file that has it is extended."
)
@click.option(
    "--test",
    metavar="SELECTOR",
    multiple=True,
    help="A test, or a pattern. With --from, file only these.",
)
@click.option("--action", type=click.Choice(ACTIONS, case_sensitive=False))
@click.option("--error", metavar="TEXT", multiple=True, help="A part of the error.")
@click.option("--dtype", metavar="NAME", multiple=True, help="Only this dtype.")
@click.option(
    "--env",
    type=options.assignment,
    metavar="NAME=VALUE",
    multiple=True,
    help="A workaround's variable.",
)
@options.condition_options
@click.option("--kind", type=click.Choice(KINDS, case_sensitive=False))
@click.option("--owner", metavar="NAME")
@click.option("--expires", metavar="DATE")
@click.option("--notes", metavar="TEXT")
@optional_history("File as flaky what has flaked before, and name retired issues")
@click.option("--restore", is_flag=True, help="Bring back the retired issue of these failures.")
@options.root_option
@options.inventory_option
@click.option("--dry-run", is_flag=True, help="Print the YAML, and write nothing.")
@options.format_option()
def command(
    databases: options.Databases,
    sources: tuple[str, ...],
    history: str | None,
    output_format: str,
    **fields: Any,
) -> None:
    """Write a known issue from flags, a run's new failures, a bug report or a ticket. Flags
    replace what the source says.

    \b
    Examples:
      skipctl add --from results.xml --platform bmg --link https://github.com/OWNER/REPO/issues/7
      skipctl add --from report.txt --dry-run
      skipctl add --title "No erf in int8" --test test_erf_xpu_int8 --error "not implemented"
    """
    request = Request(sources[0] if sources else None, more_sources=sources[1:], **fields)
    if not (request.source or request.title or request.test):
        raise click.UsageError("give --from, or --title and --test")
    database = databases.load_or_start(to_write=not request.dry_run)
    if history is not None:  # the database's folder may not exist yet
        request = replace(request, history=Address.find(history, database.folder.absolute()))
    addition = add_issue(database, request)
    path = display_path(addition.path) if addition.path else None
    if path is None and addition.victims:
        inform("Nothing to add: every failure in these results is known, or a victim's.")
    elif path is None:
        inform("Nothing to add: every failure in these results is known.")
    if output_format == "json":
        print_json(
            {
                "file": path,
                "created": addition.is_new,
                "yaml": addition.text,
                "doubts": addition.doubts,
                "victims": addition.victims,
                "inferred": [inference.to_json() for inference in addition.inferences],
                "retired": [
                    {"test": test, "issue": old.issue, "date": str(old.date), "commit": old.commit}
                    for test, old in addition.retired.items()
                ],
            }
        )
    elif request.dry_run or path is None:
        print(addition.text, end="")
    elif addition.is_new:
        say(f"Wrote {path}")
    elif addition.is_changed:
        say(f"Extended {path}")
    else:
        say(f"Nothing new for {path}")
    for doubt in addition.doubts:
        inform(doubt)
