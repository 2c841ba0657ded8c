from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import click

from skipctl.cli import options
from skipctl.cli.output import inform, print_json, say
from skipctl.database.inventory import read_inventory
from skipctl.database.loading import Database
from skipctl.features.triage import adding
from skipctl.features.triage.checking import Check
from skipctl.features.triage.locating import Locator
from skipctl.formats.bug_report.reading import ReportedFailures, read_report
from skipctl.machine.facts import Machine
from skipctl.machine.resolve import Overrides
from skipctl.model.links import parse_ticket
from skipctl.model.outcome import Outcome, Status
from skipctl.results.sources import result_files
from skipctl.rules.rules import ACTIONS, KINDS
from skipctl.support import limits
from skipctl.support.errors import InvalidInputError, SkipctlError, display_path
from skipctl.support.reading import decode


def _issue_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", text):
        raise ValueError("use letters, digits, '.', '-' and '/'")
    return re.sub(r"\.ya?ml$", "", text)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write it as NAME=VALUE")
    return name, value


@click.command("add")
@options.database_option
@click.option(
    "--from", "source", metavar="FILE|URL", help="Results, a bug report (- for stdin), or a ticket."
)
@click.option("--title", help="What is wrong, in one line.")
@click.option(
    "--id", "issue_id", type=_issue_id, metavar="NAME", help="The file to write, or to extend."
)
@click.option(
    "--link", metavar="URL", multiple=True, help="The ticket. A file that has it is extended."
)
@click.option("--test", metavar="SELECTOR", multiple=True, help="A test, or a pattern.")
@click.option("--action", type=click.Choice(ACTIONS, case_sensitive=False))
@click.option("--error", metavar="TEXT", multiple=True, help="A part of the error.")
@click.option("--dtype", metavar="NAME", multiple=True, help="Only this dtype.")
@click.option(
    "--env", type=_assignment, metavar="NAME=VALUE", multiple=True, help="A workaround's variable."
)
@click.option("--platform", metavar="NAME", multiple=True, help="Where it fails.")
@click.option("--os", "system", metavar="NAME", multiple=True, help="The system on which it fails.")
@click.option("--tag", metavar="TAG", multiple=True, help="Only on machines with this tag.")
@click.option(
    "--driver",
    metavar="[SCALE=]RANGE",
    multiple=True,
    help="Only on these drivers, as in '<1.6.34666'.",
)
@click.option(
    "--package",
    type=_assignment,
    metavar="NAME=RANGE",
    multiple=True,
    help="Only with these versions.",
)
@click.option("--target", metavar="NAME", help="Only on this machine of the configuration.")
@click.option("--kind", type=click.Choice(KINDS, case_sensitive=False))
@click.option("--owner", metavar="NAME")
@click.option("--expires", metavar="DATE")
@click.option("--notes", metavar="TEXT")
@options.root_option
@options.inventory_option
@click.option("--dry-run", is_flag=True, help="Print the YAML, and write nothing.")
@options.format_option()
def command(
    databases: options.Databases,
    source: str | None,
    dry_run: bool,
    output_format: str,
    **given: Any,
) -> None:
    """Write a known issue from flags, a run's new failures, a bug report or a ticket. Flags
    replace what the source says.

    \b
    Examples:
      skipctl add --from results.xml --platform bmg --link https://github.com/OWNER/REPO/issues/7
      skipctl add --from report.txt --dry-run
      skipctl add --title "No erf in int8" --test test_erf_xpu_int8 --error "not implemented"
    """
    if not (source or given["title"] or given["test"]):
        raise click.UsageError("give --from, or --title and --test")
    database = databases.load_or_start(to_write=not dry_run)
    request = _request(database, given)
    reading = _read(source, database, given) if source else ReportedFailures()
    if reading is None:
        inform("Nothing to add: every failure in these results is known.")
        if output_format == "json":
            print_json({"file": None, "created": False, "yaml": "", "doubts": []})
        return
    if source and parse_ticket(source):
        request.links = [source, *request.links]
    reading.failures += [Outcome(text, Status.FAILED) for text in given["test"]]
    inventory = (
        read_inventory(given["inventory"], database.catalog.base) if given["inventory"] else {}
    )
    try:
        addition = adding.add(database, reading, request, inventory)
    except InvalidInputError as error:  # the file that it names does not exist yet
        raise SkipctlError("; ".join(problem.message for problem in error.problems)) from None
    _finish(addition, dry_run=dry_run, output_format=output_format)


def _request(database: Database, given: dict[str, Any]) -> adding.Request:
    when: dict[str, Any] = {}
    if given["target"]:
        target = database.catalog.target(given["target"])
        when = {"platform": list(target.lineage[:1]), "os": target.os, "tags": sorted(target.tags)}
    for key, option in (("platform", "platform"), ("os", "system"), ("tags", "tag")):
        if given[option]:
            when[key] = [word.strip().lower() for text in given[option] for word in text.split(",")]
    scaled = [
        (found[1], found[2])
        for text in given["driver"]
        if (found := re.fullmatch(r"([a-zA-Z][\w-]*)=(.*)", text))
    ]
    when.update(driver=dict(scaled) or list(given["driver"]), packages=dict(given["package"]))
    return adding.Request(
        title=given["title"],
        issue_id=given["issue_id"],
        links=given["link"],
        action=given["action"] or ("workaround" if given["env"] else None),
        errors=given["error"],
        when={key: value for key, value in when.items() if value},
        rule_fields={"dtypes": list(given["dtype"]), "env": dict(given["env"])},
        issue_fields={key: given[key] for key in ("kind", "owner", "expires", "notes")},
    )


def _machine(database: Database, given: dict[str, Any]) -> Machine:
    """The machine of the run, to leave out the failures that are known there."""
    platform, system = (
        given[key][0].split(",")[0] if given[key] else None for key in ("platform", "system")
    )
    return options.MachineChoice(
        Overrides(platform, system, tags=given["tag"]), given["target"]
    ).resolve(database.catalog)


def _read(source: str, database: Database, given: dict[str, Any]) -> ReportedFailures | None:
    locator = Locator(database.catalog, given["root"])
    if re.match(r"https?://", source):
        reading = read_report(_ticket_text(source), database.vocabulary.table)
    else:
        check = Check(database.catalog.matcher(_machine(database, given)), locator)
        readings = [
            adding.read_source(path, check, may_be_a_report=not is_found)
            for path, is_found in result_files([Path(source)])
        ]
        reading, is_results = readings[0]
        reading.failures = [failure for each, _ in readings for failure in each.failures]
        if is_results and not reading.failures:
            if not check.total:
                raise SkipctlError("it holds no test results", source)
            return None
    reading.failures = adding.with_full_paths(reading.failures, locator, database)
    return reading


def _ticket_text(url: str) -> str:
    from skipctl.trackers.sync import fetch, open_trackers

    ticket = parse_ticket(url)
    if ticket is None:
        raise SkipctlError(
            f"{url} is not a GitHub or Jira ticket; save its text, and give that file"
        )
    with open_trackers(os.environ) as trackers:
        try:
            page = fetch(trackers, ticket, with_body=True)
        except SkipctlError as error:
            raise SkipctlError(f"cannot read {url}: {error}") from None
    return f"{' '.join(page.title.split())}\n\n{page.body}"[: limits.REPORT_BYTES]


def _finish(addition: adding.Addition, *, dry_run: bool, output_format: str) -> None:
    changes = addition.changes
    path = changes.database.folder / addition.name
    text = decode(
        changes.contents.get(addition.name) or changes.database.files[addition.name], path
    )[0]
    verb = "Wrote" if addition.is_new else "Extended" if changes else "Nothing new for"
    if not dry_run:
        changes.apply()
    if output_format == "json":
        print_json(
            {
                "file": display_path(path),
                "created": addition.is_new,
                "yaml": text,
                "doubts": addition.doubts,
            }
        )
    elif dry_run:
        print(text, end="")
    else:
        say(f"{verb} {display_path(path)}")
    for doubt in addition.doubts:
        inform(doubt)
