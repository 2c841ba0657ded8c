"""Real pytest output that once read as something else."""

import pytest

from tests.triage.test_check_runs import FATAL, case, suite

needs_subtests = pytest.mark.skipif(pytest.version_tuple < (9,), reason="pytest has no subtests")


def run(project, *arguments, **options):
    done = project.pytest("--junitxml=run.xml", *arguments, **options)
    project.write("run.log", done.stdout.encode())


@pytest.mark.parametrize("verbosity", ["-q", "-v"])
def test_a_teardown_error_after_a_skip_is_new(project, verbosity):
    source = """
        import pytest

        @pytest.fixture(scope="module", autouse=True)
        def cache():
            yield
            raise OSError("still open")

        def test_first(): pass
        def test_last(): pass
    """
    project.write("test_a.py", source)
    project.issue("a", {"action": "skip", "tests": "test_last"})
    run(project, verbosity, status=1)
    for results in ("run.xml", "run.log"):
        assert project.json("check", results, status=1)["new"] == ["test_a.py::test_last"]
    if verbosity == "-q":
        found = project.json("run", "test_a.py", "-o", "out", status=1)
        assert found["new"] == ["test_a.py::test_last"]


@needs_subtests
def test_failing_subtests_are_known_with_the_plugin_on_or_off(project):
    source = """
        import unittest

        def test_fixture(subtests):
            with subtests.test(n=1): raise OSError("bad")

        class TestUnit(unittest.TestCase):
            def test_unit(self):
                with self.subTest(n=1): raise OSError("bad")
    """
    project.write("test_a.py", source)
    project.issue("a", {"action": "xfail", "tests": "test_a.py", "error": "bad"})
    for arguments, is_on in ((["-v"], True), (["-v", "-rf"], True), (["-v"], False)):
        run(project, *arguments, db=is_on, status=0 if is_on else 1)
        for results in ("run.xml", "run.log"):
            found = project.json("check", results)
            assert (len(found["known"]), found["now_passing"]) == (2, [])


def test_a_folder_that_fails_to_collect_is_a_problem(project):
    project.write("test_a.py", "def test_a(): pass")
    project.write("sub/conftest.py", "import absent")
    run(project, "--continue-on-collection-errors", db=False, status=1)
    (problem,) = project.json("check", "run.log", status=1)["problems"]
    folder = "sub" if pytest.version_tuple >= (8,) else "test session"  # pytest 7 names no folder
    assert f"{folder} failed to collect" in problem


@pytest.mark.parametrize("ci", ["true", None], ids=["whole summary", "cut summary"])
def test_a_worker_that_a_hook_ends_fails_once(project, ci):
    hook = """
        import os, pytest

        @pytest.hookimpl(trylast=True)
        def pytest_runtest_logreport(report):
            if report.failed and "PYTEST_XDIST_WORKER" in os.environ: os._exit(101)
    """
    project.write("conftest.py", hook)
    project.write("test_a.py", f"def test_a(): raise OSError({FATAL!r})\ndef test_b(): pass")
    project.issue("a", {"action": "xfail", "tests": "test_a", "error": "device-side assert"})
    variables = {"PYTEST_XDIST_WORKER": None, "CI": ci}
    run(project, "-p", "xdist.plugin", "-n1", db=False, status=1, env=variables)
    for results in ("run.xml", "run.log"):
        found = project.json("check", results)
        assert found["cascades"] == [{"culprit": "test_a.py::test_a", "victims": []}]


@pytest.mark.parametrize(
    ("is_last", "record", "is_interrupted"),
    [
        (False, {}, False),
        (False, {"machine": {}, "options": ["--reruns=1"]}, False),
        (False, {"machine": {}}, True),
        (True, {}, True),
    ],
)
def test_a_nameless_case(project, is_last, record, is_interrupted):
    cases = [case("test_a"), "<testcase/>"] if is_last else ["<testcase/>", case("test_a")]
    project.write("run.xml", suite(*cases, **record))
    found = project.json("check", "run.xml", status=int(is_interrupted))
    assert bool(found["problems"]) == is_interrupted


def test_names_and_statuses_of_other_runners(project):
    project.issue("a", {"action": "xfail", "tests": ["test_a", "test_b"], "error": "bad"})
    idle = '<testcase classname="test_a" name="test_b" status="notrun"/>'
    project.write("run.xml", suite(case("test_a@gpu0", "bad"), idle))
    found = project.json("check", "run.xml")
    assert (found["known"], found["now_passing"]) == (["test_a.py::test_a"], [])


def test_a_summary_of_accuracy_tables_is_judged_by_their_names(project):
    tables = (f"timm_models_{dtype}_training_accuracy.csv" for dtype in ("float16", "float32"))
    lines = (f"name,accuracy,{name}\nvit,fail_accuracy,{name}\n" for name in tables)
    project.write("results/summary.csv", "".join(lines))
    assert project.json("check", "results", status=1)["new"] == [
        "timm_models/training::vit[float16]",
        "timm_models/training::vit[float32]",
    ]
