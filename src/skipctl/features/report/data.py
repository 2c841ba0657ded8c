"""All that the page shows, as plain data. The script computes no figure of its own."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

from skipctl.database.compiled import Catalog
from skipctl.database.counts import Counts, all_targets
from skipctl.database.dates import Dates, read_dates
from skipctl.database.inventory import Inventory
from skipctl.features.listing import has_rule_for
from skipctl.features.report.issues import IssueEntries, shown_link
from skipctl.features.report.proof import Proof
from skipctl.features.timeline.overview import Overview, overview
from skipctl.history.address import Address

_STRIP_LENGTH = 30
_RECENT_DAYS = 30


class PageData(NamedTuple):
    main: dict[str, Any]
    tests: dict[str, Any]
    """The test ids, which are most of the size."""


def page_data(
    catalog: Catalog, inventory: Inventory, history: Address | None, proof: Proof | None
) -> PageData:
    today = datetime.date.today()
    since = today - datetime.timedelta(_RECENT_DAYS)
    targets = all_targets(catalog)
    counts, dates = Counts(catalog, inventory, targets), read_dates(catalog, since)
    recent = overview(catalog, history, _STRIP_LENGTH) if history else Overview()
    skips = proof.skips_in_code() if proof else []
    main = {
        "date": today.isoformat(),
        "unit": counts.unit,
        "issues": list(IssueEntries(catalog, targets, counts, dates, recent, proof)),
        "targets": [
            {
                "name": name,
                "issues": sum(has_rule_for(issue, machine) for issue in catalog.issues),
                **counts.of_target(name),
            }
            for name, machine in targets.items()
        ],
        "trends": [
            {"target": name, "days": [{**vars(day), "hidden": day.hidden} for day in days]}
            for name, days in recent.days.items()
        ],
        "flakiest": [
            {"id": test, **{k: getattr(s, k) for k in ("target", "strip", "runs", "failures")}}
            for test, s in recent.flakiest
        ],
        "recent": _recent(catalog, dates, since) if history else None,
        "skips": [skip | {"links": list(map(shown_link, skip["links"]))} for skip in skips],
        "set_aside": [str(entry) for entry in proof.set_aside if not entry.issue] if proof else [],
    }
    return PageData(main, _tests(catalog, counts, list(targets)))


def _recent(catalog: Catalog, dates: Dates, since: datetime.date) -> dict[str, Any]:
    filed = [
        (dates.filed[issue], place)
        for place, issue in enumerate(catalog.issues)
        if issue in dates.filed and dates.filed[issue] >= since
    ]
    return {
        "days": _RECENT_DAYS,
        "filed": [place for _, place in sorted(filed, key=lambda pair: pair[0], reverse=True)],
        "retired": [{**entry._asdict(), "date": entry.date.isoformat()} for entry in dates.retired],
    }


def _tests(catalog: Catalog, counts: Counts, targets: Sequence[str]) -> dict[str, Any]:
    """For each issue: groups of tests with one action on the same targets, all by their places."""
    places = {name: place for place, name in enumerate(targets)}
    groups = [
        [
            {"action": rule.action, "targets": [places[name] for name in names], "tests": tests}
            for rule in issue.rules
            for names, tests in counts.by_rule[rule].items()
        ]
        for issue in catalog.issues
    ]
    return {"ids": counts.tests, "groups": groups}
