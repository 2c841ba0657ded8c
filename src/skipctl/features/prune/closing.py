"""The tickets that nothing in the database refers to once the edits are made."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from skipctl.database.loading import Database
from skipctl.model.links import Ticket, find_links, parse_ticket, tickets_of
from skipctl.rules.rules import Issue
from skipctl.trackers.state import TrackerState

_URL = re.compile(r"https?://\S+")
# Without a site: owner/repo#1, github.com/owner/repo/issues/1, #1 or PROJECT-1.
_MENTION = re.compile(
    r"(?<![\w.-])([\w.-]+/[\w.-]+)(?:#|/issues/|/pull/)(\d{1,12})\b"
    r"|(?<![\w/&#])#(\d{1,12})\b|(?<!\w)([A-Z]\w*-\d{1,12})\b"
)


def closable_links(removed: Sequence[Issue], after: Database) -> list[str]:
    """Return each such ticket of the removed issues once, at its newest address."""
    links = [link for issue in removed for link in issue.links if parse_ticket(link)]
    if not links:
        return []
    trackers = TrackerState.read(after.folder)
    texts = list(_texts(after))
    staying = [link for issue in after.issues for link in issue.links]
    staying += [link for text in texts for link in find_links(text)]
    mentioned = {label for text in texts for label in _mentions(text)}
    synced = [record.url for record in trackers.tickets.values()]
    staying += [url for url in synced if any(_is_among(t, mentioned) for t in tickets_of([url]))]
    kept = [*staying, *filter(_is_pull_request, links)]
    blocked = {ticket.key for link in kept for ticket in tickets_of(_addresses(link, trackers))}
    closable: dict[str, str] = {}
    for link in links:
        addresses = _addresses(link, trackers)
        tickets = tickets_of(addresses)
        if not any(t.key in blocked or _is_among(t, mentioned) for t in tickets):
            closable.setdefault(tickets[-1].key, addresses[-1])
    return list(closable.values())


def _texts(database: Database) -> Iterator[str]:
    """A comment counts, and so does a value that YAML's quoting disguises."""
    for document in database.all_documents:
        yield document.text
    for issue in database.issues:
        yield "\n".join([issue.title, issue.notes or "", *issue.links])


def _mentions(text: str) -> Iterator[str]:
    for project, number, bare, jira in _MENTION.findall(_URL.sub(" ", text)):
        yield jira or f"{project.lower()}#{int(number or bare)}"


def _is_among(ticket: Ticket, labels: set[str]) -> bool:
    """A bare number may mean any repository."""
    return ticket.label in labels or (ticket.tracker == "github" and f"#{ticket.number}" in labels)


def _is_pull_request(link: str) -> bool:
    return urlsplit(link).path.split("/")[3:4] == ["pull"]


def _addresses(link: str, trackers: TrackerState) -> list[str]:
    """Return a link, and then each address that its ticket has moved to."""
    found: dict[str, str] = {}
    while (ticket := parse_ticket(link)) and ticket.key not in found:
        found[ticket.key] = link
        record = trackers.tickets.get(ticket.key)
        if record and record.moved_to:
            link = record.moved_to
    return list(found.values())
