"""Completion, through the script that bash is given."""

import shlex
import shutil
import sys

import pytest


def offered(project, *words, shell="fish"):
    line = shlex.join(["skipctl", *words[:-1]]) + " " + words[-1]
    env = {"_SKIPCTL_COMPLETE": f"{shell}_complete", "COMP_WORDS": line, "COMP_CWORD": words[-1]}
    done = project.skipctl(env=env)
    assert not done.stderr
    return [line.split("\t")[0].partition(",")[2] for line in done.stdout.splitlines() if line]


@pytest.fixture
def project(project):
    project.configure(targets={"big": {"platform": "pvc"}, "small": {"platform": "lnl"}})
    for name in ("sort", "ops/sum", "so; rm x"):
        project.issue(name, {"action": "skip", "tests": "test_a"})
    return project


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["re"], ["record", "remove", "report"]),
        (["edit", "--ren"], ["--rename"]),
        (["edit", "so"], ["sort"]),
        (["remove", "sort", "o"], ["ops/sum"]),
        (["verify", ""], ["ops/sum", "sort"]),
        (["history", "--issue", "s"], ["sort"]),
        (["history", "--target", "s"], ["small"]),
        (["list", "--target", ""], ["big", "small"]),
        (["add", "--target", "b"], ["big"]),
        (["edit", "--db", "nowhere", ""], []),
        (["lsit", ""], []),
    ],
)
def test_candidates(project, words, expected):
    assert sorted(offered(project, *words)) == expected


def test_a_database_that_does_not_load_still_names_its_issues(project):
    project.write("skiplists/sort.yaml", "title: [")
    assert offered(project, "edit", "sor") == ["sort"]
    assert offered(project, "list", "--target", "") == []


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("bash"), reason="needs bash")
def test_bash_completes_after_an_option_with_an_equals_sign(project):
    project.db.rename(project.root / "known")
    script = f"""
        PATH={shlex.quote(sys.prefix)}/bin:$PATH
        eval "$(_SKIPCTL_COMPLETE=bash_source skipctl)"
        COMP_WORDS=(skipctl edit --db = known so) COMP_CWORD=5
        _skipctl_completion skipctl
        echo "${{COMPREPLY[@]}}"
    """
    assert project.run("bash", "-c", script).stdout == "sort\n"
