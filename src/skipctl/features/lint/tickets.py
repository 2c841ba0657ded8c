"""Checks of an issue's links and dates."""

import datetime
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from skipctl.database import emit
from skipctl.database.loading import Database, Document
from skipctl.features.lint.findings import Finding, finding_at
from skipctl.model.links import parse_ticket, site_of
from skipctl.rules.rules import Issue
from skipctl.trackers.state import TrackerState

_TICKET_PATH = re.compile(r"^/[^/]+/[^/]+/(?:issues?|pulls?)(?:/|$)")


def check_tickets(database: Database, trackers: TrackerState) -> Iterator[Finding]:
    today = datetime.date.today().isoformat()
    owners: dict[str, Issue] = {}
    for issue in database.issues:
        document = database.documents[issue.id]
        root = document.root
        is_slow = bool(issue.rules) and all(rule.is_slow_skip for rule in issue.rules)
        if not issue.links and not is_slow:  # nothing is broken, so there may be no ticket
            yield finding_at("no-link", document, root.find("title"), "the issue has no link")
        yield from _check_links(issue, document, trackers, owners)
        if issue.expires and issue.expires < today:
            message = f"the issue expired on {issue.expires}"
            yield finding_at("expired", document, root.find("expires"), message, issue.expires)
        records = list(filter(None, trackers.records(issue)))
        is_meant_to_stay = (is_slow or issue.kind == "unsupported") and all(
            r.resolution != "fixed" for r in records
        )
        if issue.rules and trackers.of_issue(issue) == "closed" and not is_meant_to_stay:
            how = ", ".join(dict.fromkeys(r.resolution or "no reason given" for r in records))
            stale = "; last known state" if any(record.stale for record in records) else ""
            message = f"its ticket is closed ({how}{stale}), but its tests are still hidden"
            finding = finding_at("closed-ticket", document, root.find("links", 0), message)
            if is_slow:
                finding.message += f"; if they are quick now, run `skipctl remove {issue.id}`"
                finding.has_own_remedy = True
            yield finding


def _check_links(
    issue: Issue, document: Document, trackers: TrackerState, owners: dict[str, Issue]
) -> Iterator[Finding]:
    for index, link in enumerate(issue.links):
        node = document.root.find("links", index)
        ticket, site = parse_ticket(link), site_of(link)
        if site is None:
            message = f"{link!r} is not an http(s) address"
            yield finding_at("malformed-link", document, node, message, link)
        elif ticket is None:
            if _looks_like_a_ticket(site, urlsplit(link).path):
                message = f"{link!r} names no ticket"
                yield finding_at("malformed-link", document, node, message, link)
        else:
            owner = owners.setdefault(ticket.key, issue)
            if owner is not issue:
                message = f"{ticket.label} is also in {owner.id}"
                yield finding_at("duplicate-ticket", document, node, message, ticket.key)
            record = trackers.tickets.get(ticket.key)
            if record and record.moved_to:
                address = emit.scalar(record.moved_to, flow=bool(document.root.find("links").style))
                message = f"{ticket.label} has moved to {record.moved_to}"
                yield finding_at("moved-ticket", document, node, message, link, address)


def _looks_like_a_ticket(site: str, path: str) -> bool:
    if site == "github.com" and _TICKET_PATH.match(path):
        return True
    return bool(re.search(r"/browse/[^/]*$", path))  # Jira
