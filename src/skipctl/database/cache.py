"""The compiled cache: one JSON file, valid while the database and this code stay the same.

It lives outside the checkout. Any fault in reading or writing it only costs a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skipctl.database import layout
from skipctl.database.compiled import Catalog, CompiledDatabase
from skipctl.errors import SkipctlError
from skipctl.matching.nodeid import path_parts
from skipctl.matching.rules import Issue, Rule
from skipctl.matching.ruleset import RuleSet

_ENTRIES_KEPT = 64
_COMPILING_PACKAGES = ("database", "machine", "matching")


def cache_folder() -> Path:
    if chosen := os.environ.get("SKIPCTL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("skipctl", appauthor=False)


def open_catalog(folders: Iterable[Path]) -> Catalog:
    unique = {os.path.realpath(folder): Path(os.path.abspath(folder)) for folder in folders}
    return Catalog([load_compiled(folder) for folder in unique.values()])


def load_compiled(folder: Path) -> CompiledDatabase:
    files = layout.read_files(folder)
    entry = cache_folder() / f"index-{_key(files)}.json"
    with contextlib.suppress(OSError):
        checksum, _, body = entry.read_bytes().partition(b"\n")
        if checksum == _checksum(body):
            return _thaw(json.loads(body), folder)

    from skipctl.database.loading import load_database
    from skipctl.writing import write_atomically

    database = load_database(folder, files)
    body = json.dumps(_freeze(database), separators=(",", ":")).encode()
    with contextlib.suppress(SkipctlError, OSError):
        write_atomically(entry, _checksum(body) + b"\n" + body)
        by_age = sorted(entry.parent.glob("index-*.json"), key=lambda path: path.stat().st_mtime)
        for old in by_age[:-_ENTRIES_KEPT]:
            old.unlink()
    # Without the sources, which would stay in memory for the whole test run.
    return CompiledDatabase(
        folder, database.ruleset, database.tags, database.platforms, database.targets
    )


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _key(files: layout.Files) -> str:
    digest = hashlib.sha256()
    for package in _COMPILING_PACKAGES:
        for source in sorted(Path(__file__).parents[1].glob(f"{package}/*.py")):
            digest.update(source.read_bytes())
    for name, content in files.items():
        digest.update(os.fsencode(f"{name}\0{len(content)}\0"))
        digest.update(content)
    return digest.hexdigest()[:40]


def _filled(fields: dict[str, Any], *left_out: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value and key not in left_out}


def _freeze(database: CompiledDatabase) -> dict[str, Any]:
    issues = [
        (
            issue.file[len(str(database.folder)) :],
            _filled(vars(issue), "file", "root", "rules"),
            [_filled(vars(rule), "issue", "index") for rule in issue.rules],
        )
        for issue in database.ruleset.issues
    ]
    words = [database.tags, database.platforms, database.targets]
    return {"issues": issues, "tables": database.ruleset.tables, "words": words}


def _thaw(data: dict[str, Any], folder: Path) -> CompiledDatabase:
    root = path_parts(str(layout.repository_root(folder)))
    prefix = str(folder)
    issues = []
    for name, fields, rules in data["issues"]:
        issue = Issue(file=prefix + name, root=root, **fields)
        issue.rules = [Rule(issue, index, **rule) for index, rule in enumerate(rules)]
        issues.append(issue)
    return CompiledDatabase(folder, RuleSet(issues, root, data["tables"]), *data["words"])
