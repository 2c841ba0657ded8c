import json
import shlex
import sys

COUNTER = """
    def nth_run(name):
        with open(name + ".count", "a") as counter:
            counter.write("x")
            return counter.tell()
"""


def verify(project, *arguments, **options):
    results = project.json("verify", "--repeat=1", *arguments, **options)["results"]
    return {result["test"].rpartition("::")[2]: result for result in results}


def verdicts(results):
    return {test: result["verdict"] for test, result in results.items()}


def hide(project, *tests, name="a", **fields):
    project.issue(name, {"action": "skip", "tests": list(tests)}, **fields)


def test_the_other_test_is_named_and_unrelated_failures_hold_nothing_up(project):
    project.write("counter.py", COUNTER)
    project.write(
        "test_a.py",
        """
        from counter import nth_run
        state = set()
        def test_bystander(): state.add("shows in the message")
        def test_polluter(): state.add("tf32")
        def test_victim(): assert "tf32" not in state, sorted(state)
        def test_breaker(): state.add("capture")
        def test_mended(): pass
        def test_broken(): assert "capture" not in state
        def test_always_fails(): assert False
        def test_flaky(): assert nth_run("flaky") % 2 == 0
    """,
    )
    hide(project, "test_victim", "test_breaker", "test_mended")
    results = verify(project, "--", "-k", "victim or breaker or mended")
    assert verdicts(results) == {
        "test_victim": "still-failing",
        "test_breaker": "still-failing",
        "test_mended": "fixed",
    }
    assert {result["rehearsed"] for result in results.values()} == {"suite"}
    assert results["test_victim"]["fails_after"] == "test_a.py::test_polluter"
    assert results["test_breaker"]["breaks"] == "test_a.py::test_broken"
    for test in ("test_victim", "test_breaker"):
        done = project.python("-m", *shlex.split(results[test]["command"]), status=1)
        assert "1 failed, 1 passed" in done.stdout


def test_an_import_that_breaks_another_file_and_a_cause_of_two_tests(project):
    project.write("settings.py", "dtype = 'float32'")
    project.write(
        "test_a.py", "import settings\ndef test_add(): assert settings.dtype == 'float32'"
    )
    project.write(
        "test_b.py", "import settings\nsettings.dtype = 'float64'\ndef test_double(): pass"
    )
    project.write(
        "test_c.py",
        """
        held = []
        def test_one(): held.append(1)
        def test_two(): held.append(1)
        def test_large(): assert len(held) < 2, "out of memory"
    """,
    )
    hide(project, "test_b.py", "test_large")
    results = verify(project)
    assert results["test_double"]["breaks"] == "test_a.py::test_add"
    large = results["test_large"]
    assert (large["verdict"], large["fails_after"]) == ("still-failing", None)
    assert "no single test" in large["note"]
    assert "test_one, test_c.py::test_two" in large["note"]


def test_the_suites_xdist_and_the_issues_options_are_used(project):
    project.write("pytest.ini", "[pytest]\naddopts = -p xdist.plugin -n 2")
    project.write(
        "test_a.py",
        """
        import os, warnings
        def test_needs_the_gpu_alone(): assert "PYTEST_XDIST_WORKER" not in os.environ
        def test_warns(): warnings.warn("deprecated")
        def test_mended(): pass
        def test_crashes_anyway(): os._exit(1)
    """,
    )
    hide(project, "test_needs_the_gpu_alone")
    hide(
        project,
        "test_warns",
        "test_mended",
        name="b",
        reproduce={"pytest_args": ["-W", "error::UserWarning"]},
    )
    results = verify(project)
    assert verdicts(results) == {
        "test_needs_the_gpu_alone": "still-failing",
        "test_warns": "still-failing",
        "test_mended": "fixed",
    }
    assert "under xdist" in results["test_needs_the_gpu_alone"]["note"]


def test_an_exit_status_counts_against_a_test_only_if_the_test_causes_it(project):
    project.write(
        "conftest.py",
        """
        import os
        leaks = []
        def pytest_sessionfinish(session):
            if leaks or os.environ.get("ALWAYS"):
                session.exitstatus = 1
    """,
    )
    project.write(
        "test_a.py",
        """
        from conftest import leaks
        def test_leaks(): leaks.append(1)
        def test_fails(): assert False
        def test_mended(): pass
    """,
    )
    hide(project, "test_leaks", "test_fails", "test_mended")
    assert list(verdicts(verify(project)).values()) == ["still-failing", "still-failing", "fixed"]
    hide(project, "test_mended")
    assert verdicts(verify(project, env={"ALWAYS": "1"})) == {"test_mended": "fixed"}


def test_a_rehearsal_reaches_as_far_as_its_budget(project):
    project.write("test_a.py", "def test_quick(): pass")
    tests = "".join(f"def test_{n}(): time.sleep({0 if 5 < n < 35 else 99})\n" for n in range(40))
    project.write("test_b.py", f"import time\n{tests}")
    hide(project, "test_quick", "test_20")
    project.configure(verify={"rehearsal_budget": "6s"})
    results = verify(project)
    assert {test: (r["verdict"], r["rehearsed"]) for test, r in results.items()} == {
        "test_quick": ("fixed", "file"),
        "test_20": ("fixed", "neighbours"),
    }


def test_two_shards_do_not_each_free_one_of_two_tests_that_fail_together(project):
    project.write("test_a.py", "s = []\ndef test_1(): s.append(1)\ndef test_2(): assert not s")
    hide(project, "test_*")
    assert verdicts(verify(project, "--shard=1/2")) == {"test_1": "fixed"}
    assert verify(project, "--shard=2/2")["test_2"]["fails_after"] == "test_a.py::test_1"


def test_resuming_keeps_other_issues_and_rehearses_them_with_the_new_one(project):
    project.write(
        "test_a.py",
        "s = []\ndef test_1(): s.append(1)\ndef test_2(): assert not s\ndef test_3(): pass",
    )
    hide(project, "test_1", name="first")
    hide(project, "test_2", "test_3", name="second")
    assert set(verdicts(verify(project, "second", "-oe.json")).values()) == {"fixed"}
    results = verify(project, "first", "-oe.json", "--resume")
    assert verdicts(results) == {"test_1": "fixed", "test_2": "still-failing", "test_3": "fixed"}
    assert len(json.loads(project.read("e.json"))["coverage"]) == 2
    other = ["verify", "-oe.json", "--resume", "--machine-name=rack-2"]
    assert "differs in: machine name" in project.skipctl(*other, status=2).stderr


def test_a_flaky_test_needs_59_passes_most_of_them_in_one_process(project):
    project.write("counter.py", COUNTER)
    project.write(
        "test_a.py",
        """
        import unittest, pytest
        from counter import nth_run
        nth_run("imports")
        @pytest.fixture
        def fresh(): return []
        def test_mended(fresh): fresh.append(1); assert len(fresh) == 1
        def test_rare(): assert nth_run("rare") % 50
        class TestOps(unittest.TestCase):
            def test_method(self): pass
    """,
    )
    project.issue("a", {"action": "flaky", "tests": "test_*"})
    results = verify(project)
    assert {test: (r["verdict"], len(r["runs"])) for test, r in results.items()} == {
        "test_mended": ("fixed", 59),
        "test_method": ("fixed", 59),
        "test_rare": ("flaky", 50),
    }
    assert len(project.read("imports.count")) < 15


def test_a_test_that_breaks_its_own_second_run_is_repeated_in_fresh_processes(project):
    project.write("test_a.py", "s = []\ndef test_once(): s.append(1); assert len(s) == 1")
    project.issue("a", {"action": "flaky", "tests": "test_once"})
    assert verdicts(verify(project, "--flaky-repeat=11")) == {"test_once": "fixed"}


def test_a_hang_ends_the_repeats_of_an_intermittent_test(project):
    project.write("test_a.py", "import time\ndef test_wait(): time.sleep(99)")
    project.issue("a", {"action": "skip", "intermittent": True, "tests": "test_wait"}, kind="hang")
    project.configure(verify={"timeout": 0.5, "health_check": [sys.executable, "-c", ""]})
    assert len(verify(project)["test_wait"]["runs"]) == 1


def test_spare_processes_import_side_by_side_but_run_in_turn(project):
    project.write("counter.py", COUNTER)
    project.write(
        "test_a.py",
        """
        import os, time
        from counter import nth_run
        nth_run("imports")
        while os.path.getsize("imports.count") < 3: time.sleep(0.01)
        def test_a():
            os.mkdir("device")
            time.sleep(0.1)
            os.rmdir("device")
    """,
    )
    hide(project, "test_a")
    project.configure(verify={"import_timeout": 30})
    assert project.verdicts() == {"test_a": "fixed"}
