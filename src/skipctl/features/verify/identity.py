"""What evidence says about where it comes from: the commit and the rules."""

import hashlib
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from skipctl.rules.rules import Rule


def current_commit(folder: Path) -> str | None:
    try:
        done = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True
        )
    except OSError:
        return None
    return done.stdout.strip() if done.returncode == 0 else None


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
