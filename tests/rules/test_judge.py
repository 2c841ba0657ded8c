import pytest

from skipctl.model.outcome import Outcome, Status
from skipctl.rules.judge import fits_kind, is_known
from tests.support.memory import database

ERROR = Outcome.of_error("t", "RuntimeError: boom")
TIMEOUT = Outcome.of_error("t", "Failed: Timeout >5s")
CRASH = Outcome("t", Status.CRASHED, "crashed: SIGSEGV")
HANG = Outcome("t", Status.HUNG, "timed out after 5 s")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ("Failed: Timeout >5s", Status.HUNG),
        ("worker 'gw0' crashed while running 't'", Status.CRASHED),
        ("[XPASS(strict)] now passes: a", Status.PASSED),
        ("RuntimeError: child run broke\nFailed: Timeout >5s", Status.FAILED),
        ("AssertionError: worker 'gw0' crashed while running 't'", Status.FAILED),
    ],
)
def test_only_the_start_of_an_error_gives_its_status(error, status):
    assert Status.of_error(error) is status


@pytest.mark.parametrize(
    ("kind", "rule", "known"),
    [
        ("bug", {"action": "skip"}, [ERROR, TIMEOUT, CRASH, HANG]),
        ("crash", {"action": "skip"}, [CRASH]),
        ("hang", {"action": "skip"}, [TIMEOUT, HANG]),
        ("bug", {"action": "skip", "error": "boom"}, [ERROR]),
        ("bug", {"action": "xfail", "error": ["boom", "crashed", "timed out"]}, [ERROR]),
        ("bug", {"action": "flaky", "error": ["Timeout", "crashed"]}, [TIMEOUT]),
    ],
)
def test_which_failures_a_rule_knows(kind, rule, known):
    issue = {"title": "A", "kind": kind, "rules": [{**rule, "tests": "t"}]}
    [rule] = database({"a": issue}).ruleset.rules
    assert [f for f in (ERROR, TIMEOUT, CRASH, HANG) if is_known(f, rule)] == known


def test_only_a_skip_or_a_workaround_fits_a_crash_or_a_hang():
    actions = ("skip", "flaky", "xfail", "workaround")
    for kind in ("crash", "hang"):
        assert [a for a in actions if fits_kind(a, kind)] == ["skip", "workaround"]
    assert all(fits_kind(action, "bug") for action in actions)


def test_the_plugin_verify_and_check_agree_on_an_error_that_quotes_a_timeout(project):
    project.write(
        "test_a.py", 'def test_a(): raise RuntimeError("child run broke\\nFailed: Timeout >5s")'
    )
    project.issue("a", {"action": "xfail", "tests": "test_a", "error": "child run broke"})
    assert "1 xfailed" in project.pytest().stdout
    assert project.verdicts("--repeat=1") == {"test_a": "still-failing"}
    project.pytest("--junitxml=r.xml", db=False, status=1)
    assert project.json("check", "r.xml")["known"] == ["test_a.py::test_a"]
