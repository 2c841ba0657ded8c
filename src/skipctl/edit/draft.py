"""What a report shows of an edit that prune proposes."""

from typing import Protocol


class Edit(Protocol):
    issue: str
    description: str
    targets: list[str]
