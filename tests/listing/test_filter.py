import pytest

from skipctl.features.listing import IssueFilter, list_issues
from tests.support.memory import database, machine

SKIP = {"action": "skip", "tests": "t"}
ISSUES = {
    "a": {"title": "A", "owner": "@Ops, @ci", "expires": "2020-01-01", "rules": [SKIP]},
    "b": {"title": "B", "owner": "Kernel team", "kind": "hang", "rules": [SKIP]},
    "c": {"title": "C", "expires": "2999-01-01", "rules": [{**SKIP, "when": {"platform": "pvc"}}]},
}


@pytest.mark.parametrize(
    ("wanted", "ids"),
    [
        (IssueFilter(), "abc"),
        (IssueFilter(owner="ops"), "a"),
        (IssueFilter(owner="@CI"), "a"),
        (IssueFilter(owner="kernel team"), "b"),
        (IssueFilter(owner="op"), ""),
        (IssueFilter(kind="hang"), "b"),
        (IssueFilter(kind="hang", owner="ops"), ""),
        (IssueFilter(state="expired"), "a"),
        (IssueFilter(state="unknown"), "abc"),
        (IssueFilter(state="closed"), ""),
        (IssueFilter(machine("bmg")), "ab"),
    ],
)
def test_issues_must_pass_every_filter(wanted, ids):
    assert [entry["id"] for entry in list_issues(database(ISSUES).catalog, wanted)] == list(ids)
