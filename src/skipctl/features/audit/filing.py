"""Put moved skips into known issues: one for each ticket, else one for each reason."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from skipctl.database.loading import Database
from skipctl.edit.changes import Changes
from skipctl.edit.editor import IssueEditor
from skipctl.features.audit.moves import Move
from skipctl.formats import wording
from skipctl.model.links import find_links, link_key, parse_ticket, tickets_of, unique_links
from skipctl.rules.judge import fits_kind
from skipctl.rules.rules import Issue
from skipctl.support.text import safe_lines

_MOST_CAUTIOUS_FIRST = ("slow", "hang", "crash", "unsupported", "bug")


class Filing:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._owners = {
            ticket.key: issue
            for issue in reversed(database.issues)
            for ticket in tickets_of(issue.links)
        }

    def _owner(self, move: Move) -> Issue | None:
        return next((self._owners[key] for key in _tickets(move) if key in self._owners), None)

    def objection(self, move: Move) -> str | None:
        issue = self._owner(move)
        if issue and not fits_kind(move.rule["action"], issue.kind):
            return f"{issue.id} has its ticket, but an issue of kind {issue.kind} allows no xfail"
        is_skip = move.rule["action"] == "skip"
        if issue and is_skip and (move.kind == "slow") != (issue.kind == "slow"):
            return f"{issue.id} has its ticket, but only one of the two is for slow tests"
        return None

    def file(self, moves: Sequence[Move], changes: Changes) -> dict[Move, str]:
        """Return the id of each one's issue."""
        extended: dict[Issue, list[Move]] = {}
        for move in moves:
            if owner := self._owner(move):
                extended.setdefault(owner, []).append(move)
        ids = {move: issue.id for issue, own in extended.items() for move in own}
        new = _groups([move for move in moves if move not in ids])
        claimed = set(self._owners)
        for group in new:
            issue = _new_issue(group, _unclaimed_links(group, claimed))
            name = changes.free_name(wording.file_name(issue.title, issue.links))
            editor = IssueEditor.create(name, issue, [group[0].rule], self._database.vocabulary)
            editor.add_rules(move.rule for move in group[1:])
            editor.save(changes)
            ids.update(dict.fromkeys(group, name.removesuffix(".yaml")))
        for issue, group in extended.items():
            editor = IssueEditor.open(self._database, issue)
            editor.add_rules(move.rule for move in group)
            known = set(map(link_key, issue.links))
            links = _unclaimed_links(group, claimed)
            editor.add_links([link for link in links if link_key(link) not in known])
            if notes := [n for n in _said(group) if n not in (issue.notes or "")]:
                editor.set_field("notes", "\n".join([issue.notes or "", *notes]).strip())
            editor.save(changes)
        return ids


def _said(moves: Sequence[Move]) -> list[str]:
    texts = (t for move in moves for t in (move.found.skip.reason, move.found.context.comment))
    return list(dict.fromkeys(safe_lines(text.strip()) for text in texts if text.strip()))


def _links(move: Move) -> list[str]:
    return find_links(f"{move.found.skip.reason} {move.found.context.comment}")


def _tickets(move: Move) -> list[str]:
    return [ticket.key for ticket in tickets_of(_links(move))]


def _unclaimed_links(moves: Sequence[Move], claimed: set[str]) -> list[str]:
    """A ticket belongs to one issue. Any other mentions it in its notes."""
    links = unique_links(link for move in moves for link in _links(move))
    links = [link for link in links if link_key(link) not in claimed]
    claimed.update(link_key(link) for link in links if parse_ticket(link))
    return links


def _groups(moves: Sequence[Move]) -> list[list[Move]]:
    joined: dict[str, str] = {}

    def leader(ticket: str) -> str:
        while ticket in joined:
            ticket = joined[ticket]
        return ticket

    for tickets in map(_tickets, moves):
        for ticket in tickets[1:]:
            if leader(ticket) != leader(tickets[0]):
                joined[leader(ticket)] = leader(tickets[0])
    groups: dict[object, list[Move]] = {}
    for move in moves:
        tickets = _tickets(move)
        key = leader(tickets[0]) if tickets else (move.kind, move.found.skip.file, *_said([move]))
        groups.setdefault(key, []).append(move)
    return list(groups.values())


def _new_issue(group: Sequence[Move], links: list[str]) -> Issue:
    said, first = _said(group), group[0]
    subject = f"{first.found.skip.action} in {Path(first.found.skip.file).name}"
    title = wording.title_of(wording.prose(said[:1]) or wording.prose(said), subject)
    kind = min((move.kind for move in group), key=_MOST_CAUTIOUS_FIRST.index)
    if not all(fits_kind(move.rule["action"], kind) for move in group):
        kind = "bug"
    notes = "\n".join(text for text in said if text != title)
    opened = datetime.date.today().isoformat()
    return Issue("", title, links=links, kind=kind, opened=opened, notes=notes or None)
