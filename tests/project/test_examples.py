import importlib.util
import re
import shutil
import sys

import pytest

from tests.support.project import REPOSITORY

XDIST = ["-p", "xdist.plugin", "-n", "2"]


def copy_example(project, name):
    shutil.copytree(REPOSITORY / "examples" / name, project.root, dirs_exist_ok=True)


def test_the_demo_ends_with_a_diff(project):
    copy_example(project, "demo")
    out = project.run(sys.executable, "run.py").stdout
    assert "--- a/skiplists/softmax-overflow.yaml\n+++ /dev/null" in out
    assert "\n-      - float32\n" in out


@pytest.mark.slow
@pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="needs torch, numpy and expecttest"
)
def test_pytorchs_own_operators(project):
    copy_example(project, "pytorch")
    project.environment["OMP_NUM_THREADS"] = "1"
    assert " failed" in project.pytest("-q", "-x", "-k", "fft", db=False, status=1).stdout
    passed, xfailed = re.search(
        r"(\d+) passed, 2 skipped, (\d+) xfailed in", project.pytest("-q", *XDIST).stdout
    ).groups()
    assert int(passed) > 2000
    assert int(xfailed) > 200
    # One repeat, since each process imports all of PyTorch's operators.
    assert project.verdicts("--repeat", "1", "-o", "evidence.json") == {
        f"test_repeatable_erf_cpu_{dtype}": "fixed" for dtype in ("float16", "bfloat16")
    }
    assert (
        "+    unless:\n+      platform: cpu\n" in project.skipctl("prune", "evidence.json").stdout
    )
