"""`add --cause` and `add --split`: choose among the causes, and give each an issue."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from skipctl.database.loading import Database
from skipctl.features.triage.add_request import Request
from skipctl.features.triage.filing import title_of
from skipctl.features.triage.findings import Failure, Findings, Result
from skipctl.rules.signatures import cause_of
from skipctl.support.errors import SkipctlError
from skipctl.support.text import count


class Part(NamedTuple):
    """What goes into one issue."""

    found: Findings
    request: Request
    cause: int | None = None


def of_causes(found: Findings, numbers: Sequence[int]) -> set[Result]:
    """Return the failures that have one of these causes."""
    for number in numbers:
        if number > len(found.causes):
            raise SkipctlError(
                f"there is no cause {number}: these results have "
                f"{count(len(found.causes), 'cause')}; `skipctl check` on the same results "
                "shows their numbers"
            )
    failed = (result for result in found.results if result.failed)
    chosen = {r for r in failed if found.causes[cause_of(r.outcome.error)] in numbers}
    # `check` may show a log's shorter error, where `add` files that of the same run's XML.
    in_logs = {result.id for result in chosen if not result.host.is_recorded}
    in_logs -= {result.id for result in chosen if result.host.is_recorded}
    return chosen | {r for r in found.results if r.id in in_logs and r.host.is_recorded}


def split(database: Database, found: Findings, request: Request) -> list[Part]:
    """Return a part for each cause, with a title that no other issue has."""
    groups: dict[int | str, list[Failure]] = defaultdict(list)
    for failure in found.failures:
        cause = cause_of(failure.outcome.error)
        groups[found.causes.get(cause, cause)].append(failure)
    if not groups:
        return [Part(found, request)]
    keys: list[int | str] = [n for n in found.causes.values() if n in groups]
    keys += [key for key in groups if isinstance(key, str)]
    taken = {issue.title.casefold() for issue in database.issues}
    prefix = request.title or found.report.title
    parts = []
    for place, key in enumerate(keys, 1):
        number = key if isinstance(key, int) else None
        title = title_of([failure.outcome for failure in groups[key]], folds_dtypes=True)
        if prefix:
            title = f"{prefix}: {title}" if len(keys) > 1 else prefix
        own = replace(request, title=_unused(title, taken))
        if request.issue_id and len(keys) > 1:
            own = replace(own, issue_id=f"{request.issue_id}-{number or place}")
        parts.append(Part(replace(found, failures=groups[key]), own, number))
    return parts


def _unused(title: str, taken: set[str]) -> str:
    candidate, number = title, 1
    while candidate.casefold() in taken:
        number += 1
        candidate = f"{title} ({number})"
    taken.add(candidate.casefold())
    return candidate
