"""What run, verify, lint and check cost."""

import json
import subprocess
import sys

import workload

_SLOW_FILE = """\
import os, time, pytest
time.sleep(1)

@pytest.mark.parametrize("n", range(50))
def test_case(n):
    if {crashes} and n == 25:
        os.abort()
    assert n % 10
"""
_IMPORTING_FILE = """\
import time, pytest
started = time.process_time()
while time.process_time() - started < {seconds}:
    pass

@pytest.mark.parametrize("n", range(20))
def test_case(n):
    time.sleep(0.05)
"""
_LARGE_BYTES = 500 * 1024 * 1024


def run(bench):
    """20 files of 20 tests that wait 1 s in all, as on a GPU. Their imports use the CPU."""
    bench.environment["PYTEST_PLUGINS"] = "skipctl.plugin"
    loop = 'for f in test_*.py; do "$0" -m pytest --skipctl-db=skiplists --junitxml=$f.xml $f; done'
    shell = f"import os, sys; os.execvp('sh', ['sh', '-c', {loop!r}, sys.executable])"
    for name, seconds, most in (("take as long as the tests", 1, 0.7), ("cost nothing", 0, 1.1)):
        folder = bench.folder / f"imports-{seconds}"
        folder.mkdir()
        for number in range(20):
            (folder / f"test_{number}.py").write_text(_IMPORTING_FILE.format(seconds=seconds))
        workload.write_database(folder / "skiplists", ["test_case[0]"], 1)
        ours, theirs = [], []
        for number in range(bench.rounds):
            ours.append(bench.python("-m", "skipctl", "run", f"-oout{number}", cwd=folder).wall)
            theirs.append(bench.python("-c", shell, cwd=folder).wall)
        bench.report(
            f"run against a loop; imports {name}",
            min(ours) / min(theirs),
            most=most,
            beside=f"{min(ours):.1f} s against {min(theirs):.1f} s (wall)",
        )


def verify(bench):
    """1,000 tests in 20 files that take 1 s to import; 10 crash and 100 fail."""
    folder = bench.folder / "slow"
    folder.mkdir()
    for number in range(20):
        (folder / f"test_{number}.py").write_text(_SLOW_FILE.format(crashes=number % 2 == 0))
    workload.write_database(folder / "skiplists", ["test_case"], 1)
    ours = bench.python("-m", "skipctl", "verify", "-o", "evidence.json", cwd="slow")
    results = {r["test"]: r for r in json.loads((folder / "evidence.json").read_text())["results"]}
    sample = [f"test_{n}.py::test_case[{case}]" for n in range(5) for case in (3, 10, 25, 49)]
    seconds = 0
    for test in sample:
        seconds += bench.python("-m", "pytest", "-q", test, cwd="slow", statuses=()).wall
        verdict = "fixed" if "1 passed" in bench.output() else "still-failing"
        if results[test]["verdict"] != verdict:
            sys.exit(f"{test} is {verdict} alone, but verify says {results[test]['verdict']}")
    runs = sum(len(result["runs"]) for result in results.values())
    baseline = seconds / len(sample) * runs
    bench.report(
        "verify's speed-up over a process per run (wall)",
        baseline / ours.wall,
        least=10,
        beside=f"{ours.wall:.0f} s for {runs} runs",
    )


def lint(bench):
    ids = workload.suite(100)
    folder = bench.folder / "repository"
    folder.mkdir()
    (folder / "ids.txt").write_text("\n".join(ids))
    database = workload.write_database(
        folder / "skiplists", workload.selectors(ids, 10_000), by_platform=True
    )
    targets = {
        f"{p}-{s}": {"platform": p, "os": s}
        for p in workload.PLATFORMS
        for s in ("linux", "windows")
    }
    (database / "skipctl.yaml").write_text(json.dumps({"version": 1, "targets": targets}))
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "base"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    for number in range(50):
        with open(database / f"issue-{number}.yaml", "a") as stream:
            stream.write(f"      - test_out{number}_*\n")
    (cost,) = bench.side_by_side(
        ["-m", "skipctl", "lint", "--base", "HEAD", "--inventory", "ids.txt"], cwd="repository"
    )
    bench.report("lint --base, 50 files changed (wall)", cost.wall, "s", most=15)


def check(bench):
    folder = bench.folder / "results"
    (folder / "skiplists").mkdir(parents=True)
    shapes = {
        "JUnit file": (
            "<testsuite>",
            '<testcase classname="tests.test_ops.TestOps" name="test_op_{0}_xpu_float32"/>\n',
            "</testsuite>",
        ),
        "log": (
            "= test session starts =\n",
            "[gw0] [ 50%] PASSED "
            "tests/test_ops.py::TestOps::test_operator_number_{0}_xpu_float32\n",
            "= 1 passed in 1.00s =\n",
        ),
    }
    for name, (head, line, tail) in shapes.items():
        with open(folder / "large", "w") as stream:
            stream.write(head)
            stream.writelines(line.format(number) for number in range(_LARGE_BYTES // len(line)))
            stream.write(tail)
        cost = bench.python("-m", "skipctl", "check", "large", cwd="results")
        bench.report(
            f"check's memory for a 500 MB {name}",
            cost.megabytes,
            "MB",
            most=200,
            beside=f"in {cost.cpu:.0f} s",
        )
