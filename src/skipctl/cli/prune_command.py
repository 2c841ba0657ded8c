from __future__ import annotations

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import click

from skipctl.cli import options
from skipctl.cli.output import inform, print_diff, print_json
from skipctl.edit.branch import commit_on_branch
from skipctl.features.prune import pull_request
from skipctl.features.prune.evidence_set import EvidenceSet, read_all
from skipctl.features.prune.proposal import Options, Proposal, propose
from skipctl.support.errors import display_path
from skipctl.support.text import count
from skipctl.support.writing import check_writable, write_atomically

_ISSUES_NAMED = 5


@click.command("prune")
@click.argument("evidence", nargs=-1, required=True, type=options.PATH)
@options.database_option
@click.option("--apply", is_flag=True, help="Edit the files in place, all or none.")
@click.option(
    "--branch", metavar="NAME", help="Commit the edits on a new branch. Nothing is pushed."
)
@click.option(
    "--body", type=options.PATH, metavar="FILE", help="Write the pull request's text here."
)
@click.option(
    "--max-age", type=click.FloatRange(0, 1e5), metavar="DAYS", help="Set older evidence aside."
)
@click.option(
    "--remove-gone", is_flag=True, help="Also remove tests that every target says are gone."
)
@click.option(
    "--driver-bound", is_flag=True, help="Keep rules for older drivers, in place of removing them."
)
@click.option(
    "--skip-to-xfail",
    is_flag=True,
    help="Turn skip into xfail where a test fails without crashing.",
)
@click.option(
    "--xfail-to-flaky", is_flag=True, help="Turn xfail into flaky where a test sometimes passes."
)
@options.format_option()
def command(
    evidence: tuple[Path, ...],
    databases: options.Databases,
    apply: bool,
    branch: str | None,
    body: Path | None,
    max_age: float | None,
    output_format: str,
    **offers: bool,
) -> None:
    """Merge evidence, in files or folders, into the smallest edits that it proves. Prints a diff.

    \b
    Examples:
      skipctl prune pvc.json bmg.json
      skipctl prune evidence/ --apply --skip-to-xfail
      skipctl prune evidence/ --branch retire-fixed --body pull-request.md
    """
    if body:
        check_writable(body)
    database = databases.load()
    days = database.config.prune.max_age_days if max_age is None else max_age
    proposal = propose(database, EvidenceSet(database, read_all(evidence), days), Options(**offers))
    changes = proposal.changes
    title, text = pull_request.title(proposal), pull_request.body(proposal)
    if changes and branch:
        git_folder = commit_on_branch(changes, branch, f"{title}\n\n{text}")
        body = body or git_folder / "skipctl-pull-request.md"
    if changes and body:
        write_atomically(body, text)
    if changes and apply:
        changes.apply()
    if output_format == "json":
        print_json(
            {
                "edits": [asdict(edit) for edit in proposal.edits],
                "removed": [issue.id for issue in proposal.removed],
                "closable": proposal.closable,
                "lacking": proposal.lacking,
                "notes": proposal.notes,
                "diff": changes.diff(),
                "pull_request": {"title": title, "body": text, "branch": branch}
                if changes
                else None,
            }
        )
    else:
        print_diff(changes.diff())
    _summarize(proposal)
    if not changes:
        inform("The evidence proves no edit.")
    elif branch:
        inform(
            f"Committed on the branch {branch}. The pull request's text: {display_path(str(body))}"
        )
    else:
        inform(f"{title}: " + ("done." if apply else "--apply or --branch NAME makes these edits."))


def _summarize(proposal: Proposal) -> None:
    for note in proposal.notes:
        inform(note)
    waiting = defaultdict(list)
    for entry in proposal.lacking:
        for target in entry["targets"]:
            waiting[target].append(entry["issue"])
    for target, issues in waiting.items():
        more = ", ..." if len(issues) > _ISSUES_NAMED else ""
        inform(
            f"{target} lacks evidence for {count(len(issues), 'issue')}: "
            f"{', '.join(issues[:_ISSUES_NAMED])}{more}"
        )
    for edit in proposal.edits:
        inform(f"{edit.issue}: {edit.description} (by evidence from {'; '.join(edit.targets)})")
    for link in proposal.closable:
        inform(f"can be closed: {link}")
