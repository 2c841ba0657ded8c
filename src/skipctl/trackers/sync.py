"""Ask the trackers about tickets. Addresses and tokens come only from the environment."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from skipctl.model.links import Ticket, parse_ticket
from skipctl.trackers.github import GitHub
from skipctl.trackers.http import TrackerError
from skipctl.trackers.jira import Jira
from skipctl.trackers.state import Record, TrackerState
from skipctl.trackers.tracker import DEFAULT_TIMEOUT, Page, Tracker

_VARIABLES = {"github": "GITHUB_API_URL", "jira": "JIRA_URL"}


class ForeignHostError(TrackerError):
    """The ticket is on a host that the environment does not name."""


@contextlib.contextmanager
def open_trackers(
    environ: Mapping[str, str], timeout: float = DEFAULT_TIMEOUT
) -> Iterator[list[Tracker]]:
    trackers: list[Tracker] = [GitHub(environ, timeout)]
    if environ.get("JIRA_URL"):
        trackers.append(Jira(environ, timeout))
    try:
        yield trackers
    finally:
        for tracker in trackers:
            tracker.client.close()


def fetch(trackers: Sequence[Tracker], ticket: Ticket, *, with_body: bool = False) -> Page:
    for tracker in trackers:
        if tracker.serves(ticket):
            return tracker.fetch(ticket, with_body=with_body)
    raise ForeignHostError(
        f"not contacted, as {_VARIABLES[ticket.tracker]} does not name {ticket.site}"
    )


def synchronize(
    links: Iterable[str], known: TrackerState, trackers: Sequence[Tracker]
) -> tuple[TrackerState, int]:
    """Return the new state, and the number of tickets that a configured tracker did not give."""
    records: dict[str, Record] = {}
    failures = 0
    for link in links:
        ticket = parse_ticket(link)
        if ticket is None or ticket.key in records:
            continue
        try:
            page = fetch(trackers, ticket)
        except TrackerError as error:
            failures += not isinstance(error, ForeignHostError)
            last = known.tickets.get(ticket.key) or Record(url=link)
            records[ticket.key] = last.model_copy(update={"stale": True, "problem": str(error)})
            continue
        now_at = parse_ticket(page.url)
        records[ticket.key] = Record(
            url=link,
            state=page.state,
            resolution=page.resolution,
            title=page.title,
            moved_to=page.url if now_at and now_at.label != ticket.label else None,
        )
    return TrackerState(tickets=records), failures
