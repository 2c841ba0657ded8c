"""Read evidence, propose edits, and write them where the user asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skipctl.database.loading import Database
from skipctl.edit.branch import commit_on_branch
from skipctl.features.prune import pull_request
from skipctl.features.prune.evidence_set import EvidenceSet, read_all
from skipctl.features.prune.proposal import Options, Proposal, propose
from skipctl.support.writing import check_writable, write_atomically


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    evidence: Sequence[Path]
    max_age: float | None
    trust_stated: bool = False
    apply: bool
    branch: str | None
    body: Path | None


def prune(database: Database, request: Request) -> tuple[Proposal, Path | None]:
    """Return the proposal, and the file for the pull request's text."""
    body = request.body
    if body:
        check_writable(body)
    days = database.config.prune.max_age_days if request.max_age is None else request.max_age
    evidence = read_all(request.evidence)
    evidence_set = EvidenceSet(database, evidence, days, trust_stated=request.trust_stated)
    proposal = propose(database, evidence_set, request)
    if proposal.changes:
        title, text = pull_request.title(proposal), pull_request.body(proposal)
        if request.branch:
            git_folder = commit_on_branch(proposal.changes, request.branch, f"{title}\n\n{text}")
            body = body or git_folder / "skipctl-pull-request.md"
        if body:
            write_atomically(body, text)
        if request.apply:
            proposal.changes.apply()
    return proposal, body
