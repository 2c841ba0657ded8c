"""What the page shows of each known issue."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from skipctl.database.compiled import Catalog
from skipctl.database.counts import Counts
from skipctl.database.dates import Dates
from skipctl.features import listing
from skipctl.features.report.proof import Proof
from skipctl.features.report.words import in_words
from skipctl.features.timeline.overview import Overview
from skipctl.machine.facts import Machine
from skipctl.model.links import parse_ticket, site_of
from skipctl.rules.rules import ACTIONS, Issue
from skipctl.rules.selectors import parse_selector
from skipctl.trackers.state import TrackerState


def shown_link(url: str, trackers: TrackerState | None = None) -> dict[str, Any]:
    """Only a web address becomes a link."""
    ticket = parse_ticket(url)
    link = {"href": url if site_of(url) else None, "label": ticket.label if ticket else url}
    if ticket and trackers and (record := trackers.tickets.get(ticket.key)):
        link |= record.model_dump(include={"state", "resolution", "title", "stale"})
    return link


@dataclass
class IssueEntries:
    catalog: Catalog
    targets: Mapping[str, Machine]
    counts: Counts
    dates: Dates
    overview: Overview
    proof: Proof | None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each is `list`'s entry, with more."""
        listed = listing.list_issues(self.catalog, listing.IssueFilter(), self.counts, self.dates)
        entries = dict(zip(self.catalog.issues, listed, strict=True))
        uses = Counter(issue.id for issue in self.catalog.issues)
        for database in self.catalog.databases:
            trackers = TrackerState.read(database.folder)
            for issue in database.ruleset.issues:
                entry = entries[issue]
                filed = self.dates.filed.get(issue)
                yield entry | {
                    # Two databases may each have an issue of one name.
                    "key": issue.id if uses[issue.id] == 1 else entry["file"],
                    "links": [shown_link(url, trackers) for url in issue.links],
                    "notes": issue.notes,
                    "filed": filed and filed.isoformat(),
                    "owners": sorted(filter(None, listing.owner_names(issue))),
                    "text": listing.search_text(issue),
                    "patterns": [] if self.counts.unit == "test" else _name_patterns(issue),
                    "rules": list(map(in_words, issue.rules)),
                    "targets": [self._on_target(issue, name) for name in self.targets],
                    "strips": list(self.overview.strips.get(issue, {}).items()),
                    "proof": self.proof and self.proof.of_issue(issue.id),
                }

    def _on_target(self, issue: Issue, name: str) -> dict[str, Any] | None:
        if not listing.has_rule_for(issue, self.targets[name]):
            return None
        rules = [rule for rule in issue.rules if rule.covers(self.targets[name])]
        with_tests = [r for r in rules if any(name in names for names in self.counts.by_rule[r])]
        return {
            "count": self.counts.of_issue(issue, name),
            "action": min((rule.action for rule in with_tests or rules), key=ACTIONS.index),
        }


def _name_patterns(issue: Issue) -> list[str]:
    """Without an inventory, a search for a test can only try each selector's last name or file."""
    patterns: set[str] = set()
    for rule in issue.rules:
        for selector in map(parse_selector, rule.tests):
            patterns.update(selector.names[-1:] or selector.path[-1:])
    return sorted(pattern.lower() for pattern in patterns if pattern.strip("*"))
