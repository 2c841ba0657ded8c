"""What evidence says about the rules that it was made under."""

import hashlib
import json
from collections.abc import Sequence

from skipctl.rules.rules import Rule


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
