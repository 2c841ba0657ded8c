import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skipctl
from skipctl.database.loading import inspect_database
from skipctl.machine.facts import Machine
from skipctl.rules.conditions import describe, holds
from skipctl.rules.relations import condition_covers
from tests.support.memory import FOLDER, TABLE, as_file, machine

LIBC = """
from skipctl.machine.fact import Fact

class Libc(Fact):
    key = "libc"

    def parse(self, text, vocabulary):
        return text.lower()

    def detect(self, names, environ):
        return environ.get("LIBC")

FACT = Libc()
"""


def test_a_new_fact_is_one_new_file(project, tmp_path):
    copy = shutil.copytree(Path(skipctl.__file__).parent, tmp_path / "src" / "skipctl")
    (copy / "machine" / "facts" / "libc.py").write_text(LIBC)
    project.write("test_a.py", "def test_a(): pass")
    project.issue("a", {"action": "skip", "when": {"libc": ["MUSL", "glibc"]}, "tests": "test_a"})
    project.configure(targets={"alpine": {"libc": "musl"}, "debian": {"libc": "glibc"}})

    def run(module, *arguments, libc=""):
        environment = {**project.environment, "PYTHONPATH": str(copy.parent), "LIBC": libc}
        command = [sys.executable, "-m", module, *arguments]
        done = subprocess.run(
            command, cwd=project.root, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "1 skipped" in run("pytest", "--skipctl-db=skiplists", libc="musl")
    assert "1 passed" in run("pytest", "--skipctl-db=skiplists", libc="bionic")
    run("skipctl", "verify", "-o", "musl.json", libc="musl")
    assert json.loads((project.root / "musl.json").read_text())["machine"]["libc"] == "musl"
    run("skipctl", "prune", "musl.json", "--apply")
    assert "1 passed" in run("pytest", "--skipctl-db=skiplists", libc="musl")
    assert "1 skipped" in run("pytest", "--skipctl-db=skiplists", libc="glibc")


@pytest.mark.parametrize(
    "use",
    [
        lambda facts: holds(facts, machine()),
        lambda facts: condition_covers(facts, facts, TABLE),
        lambda facts: Machine.from_json(facts, TABLE),
        describe,
    ],
)
def test_an_unknown_key_is_an_error(use):
    with pytest.raises(KeyError, match="colour"):
        use({"colour": ["red"]})


@pytest.mark.parametrize(
    ("key", "declared", "different", "unknown"),
    [
        ("platform", "bmg", "lnl", {"platform": "xe2"}),
        ("os", "linux", "windows", {}),
        ("fp64", False, True, {}),
        ("driver", {"nvidia": "550.54"}, {"nvidia": "560.1"}, {}),
        ("packages", {"torch": "2.6"}, {"torch": None}, {}),
        ("tags", ["lts", "dpclang"], ["lts"], None),
        ("env", {"A": "1"}, {"A": "2"}, None),
    ],
)
def test_a_target_is_satisfied_or_not_or_unknown(key, declared, different, unknown):
    target = Machine.from_json({key: declared}, TABLE)
    assert target.satisfies(target) is True
    assert Machine.from_json({key: different}, TABLE).satisfies(target) is False
    if unknown is not None:
        assert Machine.from_json(unknown, TABLE).satisfies(target) is None


def test_a_broken_configuration_hides_only_the_words_that_it_would_declare():
    def issue(when):
        return as_file({"title": "T", "rules": {"action": "skip", "tests": "t", "when": when}})

    files = {
        "skipctl.yaml": as_file({"targets": {"t": {"tags": "nightly"}}}),
        "tag.yaml": issue({"tags": "nightly"}),
        "platform.yaml": issue({"platform": "nextgen"}),
        "os.yaml": issue({"os": "skipctl.yaml"}),
    }
    problems = inspect_database(FOLDER, files).problems
    assert [Path(problem.file).name for problem in problems] == ["skipctl.yaml", "os.yaml"]


def test_a_value_that_quotes_the_upgrade_message_hides_no_other_problem():
    files = {"a.yaml": as_file({"title": "T", "kind": "upgrade skipctl", "opened": "never"})}
    assert len(inspect_database(FOLDER, files).problems) == 2


def test_a_newer_file_is_not_blamed_for_its_new_keys():
    files = {"a.yaml": as_file({"version": 2, "title": "T", "severity": "high"})}
    (problem,) = inspect_database(FOLDER, files).problems
    assert "format version 2 is newer" in problem.message
