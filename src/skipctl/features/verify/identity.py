"""What evidence says about the rules and the code that it was made with."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from skipctl.database import layout
from skipctl.results.evidence import looks_like_evidence
from skipctl.rules.rules import Rule
from skipctl.support.commits import Contents, current_commit, uncommitted_code


def uncommitted_changes(database_folder: Path) -> Contents:
    root = layout.repository_root(database_folder)
    if not (root / ".git").exists() or not current_commit(root):
        return {}

    def is_ours(path: Path) -> bool:
        if path.is_relative_to(database_folder) and path.suffix in (".yaml", ".yml", ".json"):
            return True
        return looks_like_evidence(path)

    return uncommitted_code(root, is_ours)


def rules_hash(rules: Sequence[Rule]) -> str:
    """Hash all that the rules mean; titles, links and layout aside."""
    behaviours = sorted(
        json.dumps(
            [r.issue.id, r.behaviour_hash, sorted(r.tests), r.filters, r.when, r.unless],
            sort_keys=True,
        )
        for r in rules
    )
    return hashlib.sha256("\n".join(behaviours).encode()).hexdigest()[:16]
