"""Jira Cloud and Data Center, through version 2 of the API, which both serve."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from skipctl.model.links import Ticket, site_of
from skipctl.trackers.http import Client, TrackerError, checked_address, checked_token
from skipctl.trackers.state import State
from skipctl.trackers.tracker import DEFAULT_TIMEOUT, Page, text_at

_STATES: dict[str, State] = {"new": "open", "indeterminate": "open", "done": "closed"}
# Each site names its own resolutions; these are Jira's defaults.
_RESOLUTIONS = {
    "fixed": r"fixed|done|resolved|completed?",
    "duplicate": r"duplicate.*",
    "not-planned": r"won.?t (do|fix)|declined|rejected|cannot reproduce|not a bug|incomplete",
}


class Jira:
    def __init__(self, environ: Mapping[str, str], timeout: float = DEFAULT_TIMEOUT) -> None:
        base = checked_address("JIRA_URL", environ["JIRA_URL"])
        token = checked_token("JIRA_TOKEN", environ.get("JIRA_TOKEN", ""))
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if token and (email := environ.get("JIRA_EMAIL", "").strip()):
            headers["Authorization"] = (
                "Basic " + base64.b64encode(f"{email}:{token}".encode()).decode()
            )
        self.client = Client(base, headers, timeout)
        self._site = f"{site_of(base)}{urlsplit(base).path}"

    def serves(self, ticket: Ticket) -> bool:
        return ticket.tracker == "jira" and ticket.site == self._site

    def fetch(self, ticket: Ticket, *, with_body: bool = False) -> Page:
        address = f"{self.client.base}/rest/api/2/issue/{ticket.label}"
        address += "?fields=status,resolution,summary"
        if with_body:
            address += ",description"
        data = self.client.get(address).data
        if not text_at(data, "key") or not isinstance(data.get("fields"), dict):
            raise TrackerError(
                "login required: the answer is not an issue; check JIRA_URL and the token"
            )
        found = data["fields"]
        state = _STATES.get(text_at(found, "status", "statusCategory", "key"), "unknown")
        name = text_at(found, "resolution", "name")
        known = (
            word for word, pattern in _RESOLUTIONS.items() if re.fullmatch(pattern, name.lower())
        )
        resolution = (next(known, name) or None) if state == "closed" else None
        url = f"{self.client.base}/browse/{data['key']}"
        return Page(
            url, state, resolution, text_at(found, "summary"), text_at(found, "description")
        )
