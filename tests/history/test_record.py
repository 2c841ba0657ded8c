import gzip

import pytest

from skipctl.history.address import Address
from skipctl.history.store import open_history
from tests.support.gpu import GPU
from tests.support.history import junit


def contents(address):
    with open_history(Address(str(address))) as history:
        entries = dict(history.entries(history.tests()))
        statuses = {
            t.rpartition("::")[2]: [str(e.outcome.status) for e in own]
            for t, own in entries.items()
        }
        return history.runs(), statuses


@pytest.fixture
def default(project):
    return project.root / ".skipctl" / "history.sqlite"


def test_results_with_no_record_take_the_flags_and_count_once(project, history_address):
    text = junit(
        [("test_ok", "."), ("test_bad", "F"), ("test_retried", "."), ("test_retried", ".")]
    )
    project.write("r.xml", text)
    project.write("copy.xml.gz", gzip.compress(text.encode("utf-16")))
    flags = ["--history", history_address, "--platform=bmg", "--driver=1.6.33276", "--commit=abc"]
    assert (
        project.json("record", "r.xml", "copy.xml.gz", *flags, "--time=2026/03/01 02:00Z")["runs"]
        == 1
    )
    assert (
        project.json("record", "-", *flags, "--time=2026-03-01T02:00:00Z", stdin=text)["runs"] == 0
    )
    done = project.skipctl("record", "r.xml", *flags, "--time=2026-03-02T02:00:00Z")
    assert "Recorded 1 run with 3 results" in done.stdout
    assert "w0rd" not in done.text
    runs, statuses = contents(history_address)
    assert [(run.time.day, run.commit, run.machine["platform"], run.is_stated) for run in runs] == [
        (day, "abc", "bmg", True) for day in (1, 2)
    ]
    assert statuses == {
        "test_ok": ["passed"] * 2,
        "test_bad": ["failed"] * 2,
        "test_retried": ["rerun"] * 2,
    }


def test_a_recorded_run_brings_its_own_facts_and_its_victims_are_untested(project, default):
    project.write("gpu.py", GPU)
    project.write(
        "test_a.py",
        """
        from gpu import lost, synchronize
        def test_mended(): pass
        def test_known(): assert False
        def test_culprit(): lost.append(1); synchronize()
        def test_victim(): synchronize()
    """,
    )
    project.issue("a", {"action": "xfail", "tests": ["test_mended", "test_known"]})
    project.commit()
    log = project.pytest("-v", "--junitxml=out/r.xml", "--skipctl-platform=pvc", status=1).stdout
    project.write("out/run.log", log)
    assert [project.json("record", "out")["runs"] for _ in range(2)] == [1, 0]
    [run], statuses = contents(default)
    assert (run.machine["platform"], run.commit, run.is_stated) == (
        "pvc",
        project.git("rev-parse", "HEAD"),
        False,
    )
    assert list(statuses.values()) == [["passed"], ["xfailed"], ["failed"], ["skipped"]]
    assert ".skipctl" not in project.git("status", "--porcelain")


def test_the_folder_of_run_is_one_run_and_evidence_another(project, default):
    for file in "ab":
        project.write(f"test_{file}.py", f"def test_{file}(): pass")
    project.issue("a", {"action": "skip", "tests": "test_a"})
    project.skipctl("run", "-oout")
    project.skipctl("verify", "--repeat=1", "-oevidence/e.json")
    assert project.json("record", "out", "evidence")["runs"] == 2
    assert project.json("record", "evidence/e.json")["runs"] == 0
    runs, statuses = contents(default)
    assert [run.is_evidence for run in runs] == [False, True]
    assert statuses == {"test_a": ["skipped", "passed"], "test_b": ["passed"]}


def test_old_runs_are_dropped_on_request_and_bad_input_stores_nothing(project, default):
    project.write("old.xml", junit([("test_a", ".")], "2020-01-01T00:00:00"))
    project.write("new.xml", junit([("test_a", "F")]))
    project.write("empty.xml", "<testsuite/>")
    assert "holds no tests" in project.skipctl("record", "old.xml", "empty.xml", status=2).stderr
    assert (
        "year first" in project.skipctl("record", "old.xml", "--time=01/06/2027", status=2).stderr
    )
    assert not default.exists()
    assert project.json("record", "old.xml", "new.xml", "--keep-days=30")["dropped_runs"] == 1
    assert contents(default)[1] == {"test_a": ["failed"]}
