"""What a newcomer sees first, and is told after a wrong guess."""

import re

import pytest

from skipctl.cli import JOBS
from tests.support.project import REPOSITORY


def test_help_lists_every_command_once_under_its_job(project):
    text = project.skipctl("--help").stdout
    sections = re.findall(r"(?m)^(\w[\w ]+):\n((?:  .*\n)+)", text)
    listed = {job: re.findall(r"(?m)^  (\w+)", body) for job, body in sections if job != "Options"}
    assert listed == {job: list(commands) for job, commands in JOBS.items()}
    modules = (REPOSITORY / "src/skipctl/cli").glob("*_command.py")
    assert sorted(f"{name}_command" for names in listed.values() for name in names) == sorted(
        module.stem for module in modules
    )


def test_help_loads_no_command(project):
    script = "import sys; from skipctl import cli; cli.run_guarded(cli.group); print(*sys.modules)"
    loaded = project.python("-c", script, "--help").stdout.splitlines()[-1].split()
    assert {name for name in loaded if name.startswith("skipctl.cli.")} == {"skipctl.cli.handler"}


@pytest.mark.parametrize("words", [[], ["add"]])
def test_help_is_also_a_word(project, words):
    assert project.skipctl("help", *words).stdout == project.skipctl(*words, "--help").stdout


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--db skiplists list", "options go after its name"),
        ("run -o results -k add", "for pytest go after `--`"),
        ("collect tests -o ids.txt", "'tests'. Arguments for pytest go after `--`"),
    ],
)
def test_a_misplaced_argument_is_told_its_place(project, line, advice):
    assert advice in project.skipctl(*line.split(), status=2).stderr


def test_results_given_as_evidence_are_told_their_way(project):
    project.write("results/run.json", '{"version": 1, "record": "{}", "identity": {}}')
    assert "`skipctl record` stores them" in project.skipctl("prune", "results", status=2).stderr
