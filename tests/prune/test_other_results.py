"""What one rule's evidence means for another rule, and for a rule that has been narrowed."""

from tests.support.fleet import evidence, proposal
from tests.support.memory import database, machine

TEST = "t/test_a.py::test_a"


def issues(**rules):
    files = {name: {"title": name, "rules": [{"action": "skip", **r}]} for name, r in rules.items()}
    return database(files, targets={"bmg": {"platform": "bmg", "os": "linux"}})


def run(db, verdicts, torch="2.8.0", **header):
    on = machine("bmg", os="linux", packages=[f"torch={torch}"])
    return evidence(db, on, verdicts, **header)


def removed(db, *entries, **options):
    return {issue.id for issue in proposal(db, *entries, **options).removed}


def test_a_failure_blocks_only_while_the_rule_applies_on_its_machine():
    """Verify no longer runs the test there, so no pass could ever replace that failure."""
    wide = issues(a={"tests": TEST})
    narrow = issues(a={"tests": TEST, "when": {"packages": {"torch": ">=2.9.0"}}})
    runs = run(wide, {TEST: "still-failing"}, days_old=2), run(wide, {TEST: "fixed"}, "2.9.0")
    assert removed(wide, *runs) == set()
    assert removed(narrow, *runs) == {"a"}
