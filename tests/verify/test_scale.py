import json
import random
import signal
import sys
import time

import pytest

from tests.support.processes import posix_only, processes_in, wait_until


def write_mixed_suite(project):
    for file in "abc":
        project.write(
            f"test_{file}.py",
            f"""
            import os, pytest
            @pytest.mark.parametrize("n", range(3))
            def test_{file}(n):
                if n == 1 and "{file}" == "b": os.abort()
                assert n != 2
        """,
        )
    project.issue("a", {"action": "skip", "tests": ["test_*", "gone"]})
    project.configure(verify={"repeat": 2})


def saved(project, name):
    return {r["test"]: r["verdict"] for r in json.loads(project.read(name))["results"]}


def test_three_shards_and_two_jobs_equal_one_run(project):
    write_mixed_suite(project)
    project.skipctl("verify", "-o", "whole.json", "--jobs", "2")
    shards = []
    for index in (1, 2, 3):
        project.skipctl("verify", "--shard", f"{index}/3", "-o", f"{index}.json")
        shards += saved(project, f"{index}.json").items()
    assert sorted(shards) == sorted(saved(project, "whole.json").items())
    assert len(shards) == 10
    assert (
        project.json("prune", "1.json", "2.json", "3.json")["diff"]
        == project.json("prune", "whole.json")["diff"]
        != ""
    )


@posix_only
def test_killed_at_random_moments_it_resumes_to_the_same_verdicts(project):
    write_mixed_suite(project)
    started = time.monotonic()
    project.skipctl("verify", "-o", "whole.json")
    duration, moments = time.monotonic() - started, random.Random(1)
    for _ in range(4):
        verifier = project.start("verify", "--resume", "-o", "e.json")
        time.sleep(moments.uniform(0.1, 0.6) * duration)
        verifier.kill()
        verifier.wait()
        wait_until(lambda: not processes_in(project))
    project.skipctl("verify", "--resume", "-o", "e.json")
    assert saved(project, "e.json") == saved(project, "whole.json")
    assert "Running 0 tests" in project.skipctl("verify", "--resume", "-o", "e.json").stderr
    assert (
        "differs in"
        in project.skipctl(
            "verify", "--resume", "-o", "e.json", "--platform", "bmg", status=2
        ).stderr
    )


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_an_interrupt_leaves_no_child_and_keeps_the_results(project, number):
    project.write("test_a.py", "def test_done(): pass")
    project.write(
        "test_b.py",
        """
        import pathlib, subprocess, sys, time
        def test_stuck():
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True)
            pathlib.Path("stuck").touch()
            time.sleep(99)
    """,
    )
    project.issue("a", {"action": "skip", "tests": "test_*"})
    verifier = project.start("verify", "--repeat", "1", "-o", "e.json")
    wait_until(lambda: (project.root / "stuck").exists() and '"passed"' in project.read("e.json"))
    verifier.send_signal(number)
    assert verifier.wait() == (130 if number == signal.SIGINT else -number)
    wait_until(lambda: not processes_in(project))
    results = json.loads(project.read("e.json"))["results"]
    assert [(r["verdict"], len(r["runs"])) for r in results] == [("not-run", 1), ("not-run", 0)]


def test_a_budget_ends_the_run_without_a_verdict(project):
    project.write("test_a.py", "import time\ndef test_f(): time.sleep(99)")
    project.issue("a", {"action": "skip", "tests": "test_f"})
    evidence = project.json("verify", "--budget", "4s")
    assert "budget" in evidence["stopped"]
    assert {result["verdict"] for result in evidence["results"]} <= {"not-run"}


def test_fail_on_and_if_changed(project):
    project.write("test_a.py", "def test_f(): pass")
    project.issue("a", {"action": "skip", "tests": "test_f"})
    common = [
        "verify",
        "--repeat=1",
        "--platform=bmg",
        "--if-changed=e.json",
        "-o",
        "e.json",
        "--fail-on=changed,fixed",
    ]
    project.skipctl(*common, "--driver=1.6.33276+22", status=1)
    before = project.read("e.json")
    project.issue("a", {"action": "skip", "tests": "test_f"}, title="Another title")
    assert "Nothing to do" in project.skipctl(*common, "--driver=1.6.33276+22").stderr
    assert project.read("e.json") == before
    project.skipctl(*common, "--driver=1.6.34666+3", status=1)
    project.issue("a", {"action": "xfail", "tests": "test_f"})
    assert "rules" in project.skipctl(*common, "--driver=1.6.34666+3", status=1).stderr


def test_each_child_gets_one_device(project):
    for file in "ab":
        project.write(
            f"test_{file}.py",
            """
            import os, pathlib
            def test_f(): pathlib.Path("saw-" + os.environ["ZE_AFFINITY_MASK"]).touch()
        """,
        )
    project.issue("a", {"action": "skip", "tests": "test_f"})
    project.skipctl(
        "verify", "--platform", "pvc", "--devices", "0,2", env={"ZE_AFFINITY_MASK": "4,5,6"}
    )
    assert sorted(path.name for path in project.root.glob("saw-*")) == ["saw-4", "saw-6"]


@pytest.mark.parametrize("has_check", [True, False])
def test_a_gpu_that_stays_broken_condemns_nothing(project, has_check):
    project.write(
        "test_a.py",
        """
        import os, pathlib, time
        def test_hang():
            pathlib.Path("wedged").touch()
            time.sleep(99)
        def test_later(): assert not os.path.exists("wedged")
        def test_healthy(): assert not os.path.exists("wedged")
    """,
    )
    check = [sys.executable, "-c", "import os; exit(os.path.exists('wedged'))"]
    project.configure(verify={"timeout": 1, "health_check": check if has_check else []})
    project.issue("a", {"action": "skip", "tests": ["test_hang", "test_later"]})
    assert project.verdicts(status=1) == {"test_hang": "still-failing", "test_later": "not-run"}


def test_a_test_that_crashes_at_exit_does_not_show_that_the_gpu_is_broken(project):
    project.write(
        "test_a.py",
        """
        import atexit, os, time
        def test_bad_exit(): atexit.register(os.abort)
        def test_hang(): time.sleep(99)
    """,
    )
    project.issue("a", {"action": "skip", "tests": "test_*"})
    assert project.json("verify", "--repeat=2", "--timeout=2")["stopped"] is None
