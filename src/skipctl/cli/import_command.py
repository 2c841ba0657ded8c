from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path

import click

from skipctl.cli import options
from skipctl.cli.handler import FINDINGS
from skipctl.cli.output import inform, print_diff, print_json, say
from skipctl.database import layout
from skipctl.database.inventory import read_inventory
from skipctl.database.loading import Database
from skipctl.features.importing.merging import merge
from skipctl.formats import accuracy, github_issues, pytorch_disabled, triton, trtllm, xpu_ops
from skipctl.formats.entries import NEVER_APPLIES, NOT_UNDERSTOOD, ImportedEntries
from skipctl.support import limits
from skipctl.support.errors import SkipctlError, display_path
from skipctl.support.reading import STDIN, parse_json, read_text
from skipctl.support.text import count

FORMATS = ("xpu-ops", "triton", "github-issues", "pytorch-disabled", "accuracy", "trtllm")


@click.command("import")
@click.argument("source_format", metavar="FORMAT", type=click.Choice(FORMATS, case_sensitive=False))
@click.argument("path", type=options.PATH)
@options.database_option
@options.inventory_option
@click.option(
    "--label",
    metavar="NAME",
    multiple=True,
    help="With OWNER/REPO: fetch the issues with this label.",
)
@click.option("--dry-run", is_flag=True, help="Print the diff, and write nothing.")
@click.option(
    "--again", is_flag=True, help="Also bring back entries that were imported and since removed."
)
@click.option(
    "--strict", is_flag=True, help="Exit 1 if an entry was not understood, or never applies."
)
@options.format_option()
def command(
    source_format: str,
    path: Path,
    databases: options.Databases,
    inventory: Path | None,
    label: tuple[str, ...],
    dry_run: bool,
    again: bool,
    strict: bool,
    output_format: str,
) -> int:
    """Import skip lists. A second import adds what is new, and keeps your edits.

    \b
    FORMAT            PATH
    xpu-ops           a checkout of torch-xpu-ops, or one skip dict
    triton            a folder of pytest-skip lists, one folder per platform
    github-issues     the JSON of `gh issue list` or the REST API; or OWNER/REPO
    pytorch-disabled  PyTorch's disabled-tests JSON
    accuracy          expected-accuracy tables
    trtllm            TensorRT-LLM's waives.txt

    \b
    Examples:
      skipctl import xpu-ops . --inventory tests.txt.gz
      skipctl import triton scripts/skiplist --dry-run
    """
    database = databases.load_or_start(to_write=not dry_run)
    harvest = _read(source_format, path, database, inventory, label)
    result = merge(database, harvest, source_format, again=again)
    changes = result.changes
    if not dry_run:
        changes.apply()
        database.folder.mkdir(
            parents=True, exist_ok=True
        )  # an empty source gives an empty database
    for remark in harvest.remarks:
        inform(
            f"{remark.file}{f':{remark.line}' if remark.line else ''}: {remark.kind}: "
            f"{remark.message}"
        )
    written = [
        name
        for name in changes.contents
        if layout.is_database_file(name) and not layout.is_config(name)
    ]
    created = [name for name in written if name not in database.files]
    total = sum(result.counts.values())
    summary = [
        f"{count(total, 'entry', 'entries')}: "
        + ", ".join(
            f"{n:,} {kind}" for kind, n in result.counts.items() if n or kind == "imported"
        ),
        f"{count(len(created), 'known issue')} {'to write' if dry_run else 'written'} and "
        f"{len(written) - len(created)} extended in {display_path(database.folder)}",
    ]
    if output_format == "json":
        counts = {kind.replace(" ", "_"): number for kind, number in result.counts.items()}
        remarks = [asdict(remark) for remark in harvest.remarks]
        print_json(
            {
                "entries": total,
                "counts": counts,
                "files": sorted(changes.contents),
                "remarks": remarks,
            }
        )
    else:
        print_diff(changes.diff() if dry_run else "")
        for line in summary:
            (inform if dry_run else say)(line)
    has_doubts = harvest.left_out[NOT_UNDERSTOOD] or harvest.left_out[NEVER_APPLIES]
    return FINDINGS if harvest.has_unreadable_file or (strict and has_doubts) else 0


def _read(
    name: str, path: Path, database: Database, inventory: Path | None, labels: tuple[str, ...]
) -> ImportedEntries:
    table = database.vocabulary.table
    is_absent = path != STDIN and not path.exists()
    if name == "github-issues" and is_absent:
        from skipctl.trackers.github import labelled_issues, repository_of

        if repository := repository_of(path.as_posix()):
            issues = labelled_issues(repository, labels or github_issues.LABELS, os.environ)
            return github_issues.read(issues, path, table, labels)
    if is_absent:
        raise SkipctlError("no such file or folder", path)
    if name == "xpu-ops":
        listed = read_inventory(inventory, database.catalog.base) if inventory else {}
        harvest = xpu_ops.read(path, table, list(listed.values()))
        if not path.resolve().is_relative_to(layout.repository_root(database.folder).resolve()):
            harvest.suite_paths.clear()  # such paths would hold on this machine only
        return harvest
    if name == "github-issues":
        return github_issues.read(
            parse_json(read_text(path, limits.JSON_BYTES), path), path, table, labels
        )
    if name == "triton":
        return triton.read(path, table)
    readers = {
        "pytorch-disabled": pytorch_disabled.read,
        "accuracy": accuracy.read,
        "trtllm": trtllm.read,
    }
    return readers[name](path)
