"""Read another tool's list, and merge it into the database."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skipctl.database import layout
from skipctl.database.inventory import read_inventory
from skipctl.database.loading import Database
from skipctl.features.importing.merging import Merge, merge
from skipctl.formats import accuracy, github_issues, pytorch_disabled, triton, trtllm, xpu_ops
from skipctl.formats.entries import ImportedEntries
from skipctl.support import limits
from skipctl.support.errors import SkipctlError
from skipctl.support.reading import STDIN, parse_json, read_text

_READERS = {
    "pytorch-disabled": pytorch_disabled.read,
    "accuracy": accuracy.read,
    "trtllm": trtllm.read,
}
FORMATS = ("xpu-ops", "triton", "github-issues", *_READERS)


@dataclass(frozen=True)
class Request:
    source_format: str
    path: Path
    inventory: Path | None
    labels: Sequence[str]
    again: bool
    dry_run: bool


def import_list(database: Database, request: Request) -> Merge:
    result = merge(database, _read(database, request), request.source_format, again=request.again)
    if not request.dry_run:
        result.changes.apply()
        database.folder.mkdir(parents=True, exist_ok=True)  # even if the source was empty
    return result


def _read(database: Database, request: Request) -> ImportedEntries:
    name, path, labels = request.source_format, request.path, request.labels
    table, inventory = database.vocabulary.table, request.inventory
    if path != STDIN and not path.exists():
        from skipctl.trackers.github import labelled_issues, repository_of

        if name == "github-issues" and (repository := repository_of(path.as_posix())):
            issues = labelled_issues(repository, labels or github_issues.LABELS, os.environ)
            return github_issues.read(issues, path, table, labels)
        raise SkipctlError("no such file or folder", path)
    if name == "xpu-ops":
        tests = read_inventory(inventory, database.catalog.base) if inventory else {}
        imported = xpu_ops.read(path, table, list(tests.values()))
        if not path.resolve().is_relative_to(layout.repository_root(database.folder).resolve()):
            imported.suite_paths.clear()  # such paths would hold on this machine only
        return imported
    if name == "github-issues":
        issues = parse_json(read_text(path, limits.JSON_BYTES), path)
        return github_issues.read(issues, path, table, labels)
    if name == "triton":
        return triton.read(path, table)
    return _READERS[name](path)
