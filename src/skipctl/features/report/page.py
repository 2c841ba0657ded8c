"""Render the page. All of it is there without JavaScript, which only adds search and filters."""

import base64
import datetime
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any, Protocol

import jinja2

from skipctl.database.compiled import Catalog
from skipctl.database.inventory import Inventory
from skipctl.features.report.figures import Figures
from skipctl.features.report.history import Point, read_history
from skipctl.model.links import parse_ticket, site_of
from skipctl.rules.conditions import describe
from skipctl.trackers.state import TrackerState

_CHART_WIDTH, _CHART_HEIGHT = 600, 150


def _asset(name: str) -> str:
    return resources.files("skipctl.features.report").joinpath(name).read_text(encoding="utf-8")


def _link(url: str) -> dict[str, Any]:
    """Only a web address becomes a link."""
    ticket = parse_ticket(url)
    return {
        "href": url if site_of(url) else None,
        "label": ticket.label.rpartition("/")[2] if ticket else site_of(url) or url,
    }


def _trend(points: Sequence[Point]) -> list[dict[str, Any]]:
    if not points:
        return []
    days = max((points[-1].day - points[0].day).days, 1)
    highest = max(point.selectors for point in points) or 1
    return [
        {
            **vars(point),
            "x": round((point.day - points[0].day).days / days * _CHART_WIDTH, 1),
            "y": round((1 - point.selectors / highest) * _CHART_HEIGHT, 1),
        }
        for point in points
    ]


class Edit(Protocol):
    """What the page shows of an edit that prune proposes."""

    issue: str
    description: str
    targets: list[str]


def render(catalog: Catalog, inventory: Inventory, edits: Sequence[Edit] | None) -> str:
    """`edits` are what prune would do. None: no evidence was given."""
    history = read_history(catalog.databases[0].folder)
    figures = Figures(catalog, inventory, history.added)
    states = {}
    for database in catalog.databases:
        trackers = TrackerState.read(database.folder)
        states.update({issue: trackers.of_issue(issue) for issue in database.ruleset.issues})
    sizes = {
        issue: len({i for cell in figures.cells[issue].values() for i in cell.items})
        for issue in catalog.issues
    }
    script = _asset("page.js")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(link=_link, describe=describe, number="{:,}".format)
    return environment.from_string(_asset("page.html")).render(
        issues=sorted(catalog.issues, key=lambda issue: -sizes[issue]),
        figures=figures,
        states=states,
        closed=[issue for issue in catalog.issues if states[issue] == "closed" and issue.rules],
        is_synced=any(state != "unknown" for state in states.values()),
        edits=edits,
        ready={edit.issue for edit in edits or ()},
        trend=_trend(history.points),
        trend_remark=history.remark,
        today=datetime.date.today(),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
