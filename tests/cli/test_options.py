"""A flag means the same in every command."""

import re
from collections import defaultdict

import click
import pytest

from skipctl import cli
from skipctl.cli import options

USES = defaultdict(dict)
for name in cli.COMMANDS:
    for parameter in cli.group.get_command(None, name).params:
        for flag in parameter.opts if isinstance(parameter, click.Option) else ():
            USES[flag][name] = parameter

# The commands in which a flag's value takes another form, as their job demands.
WRITE_RULES = {"add", "edit", "import"}
OTHER_FORM = {
    "--driver": WRITE_RULES,  # a rule takes a range, and a machine has one version
    "--package": WRITE_RULES,
    "--kind": {"add", "edit"},  # an issue has one kind, and a filter takes several
    "--output": {"run"},  # a folder
    "-o": {"run"},
}


def form(option):
    kind = getattr(option.type, "each", option.type)
    accepted = {k: v for k, v in kind.to_info_dict().items() if k != "choices"}
    if option.name != "output_format":
        accepted["choices"] = getattr(kind, "choices", None)
    return option.metavar, repr(accepted), option.is_flag, option.multiple


@pytest.mark.parametrize("flag", [flag for flag, uses in USES.items() if len(uses) > 1])
def test_a_flag_is_spelt_worded_and_read_alike(flag):
    uses = USES[flag]
    assert len({(*option.opts, *option.secondary_opts) for option in uses.values()}) == 1
    assert len({re.split(r"(?<=\.) ", option.help)[0] for option in uses.values()}) == 1
    forms = defaultdict(set)
    for name, option in uses.items():
        forms[name in OTHER_FORM.get(flag, ())].add(form(option))
    assert [len(alike) for alike in forms.values()] == [1] * len(forms), forms
    # A test's time limit comes from the configuration, and a request's is built in.
    defaults = {
        repr(o.default) for name, o in uses.items() if (name, flag) != ("sync", "--timeout")
    }
    assert len(defaults) == 1


def test_every_option_says_what_it_takes_and_does():
    for flag, uses in USES.items():
        for name, option in uses.items():
            assert (option.help or "").endswith("."), f"{name} {flag}"
            is_choice = isinstance(option.type, click.Choice)
            assert option.is_flag or option.metavar or is_choice, f"{name} {flag}"
            assert (option.metavar == "TIME") == (
                getattr(option.type, "func", None) is options.seconds
            ), f"{name} {flag}"


def test_every_command_takes_a_database_and_prints_json():
    assert USES["--db"].keys() == USES["--format"].keys() == cli.COMMANDS.keys()
    assert all("json" in option.type.choices for option in USES["--format"].values())


def parsed(line):
    name, *arguments = line.split()
    return cli.group.get_command(None, name).make_context(name, arguments).params


@pytest.mark.parametrize(
    ("command", "flag", "first", "second"),
    [
        ("list", "--kind", "bug", "HANG"),
        ("verify", "--kind", "bug", "HANG"),
        ("verify", "--fail-on", "fixed", "gone"),
        ("add", "--dtype", "half", "int8"),
        ("add", "--cause", "1", "3"),
        ("add", "--platform", "bmg", "pvc"),
        ("edit a", "--clear", "owner", "notes"),
        ("history", "--target", "a", "b"),
        ("import list a", "--standing-list", "1", "2"),
    ],
)
def test_commas_do_what_repeating_does(command, flag, first, second):
    both = parsed(f"{command} {flag} {first},{second}")
    assert both == parsed(f"{command} {flag} {first} {flag} {second}")
    assert both != parsed(f"{command} {flag} {second}")


@pytest.mark.parametrize("command", ["sync", "verify", "audit", "run -o a"])
def test_a_time_is_written_alike(command):
    times = [parsed(f"{command} --timeout {text}")["timeout"] for text in ("2m", "120", ".5")]
    assert times == [120, 120, 0.5]
    for text in ("0", "-1", "nan", "inf", "soon"):
        with pytest.raises(click.BadParameter, match="90s"):
            parsed(f"{command} --timeout={text}")


def test_a_request_waits_an_hour_at_most(project):
    assert "at most 1h" in project.skipctl("sync", "--timeout", "2h", status=2).stderr


def test_list_takes_several_kinds(project):
    for kind in ("bug", "crash", "hang"):
        project.issue(kind, {"action": "skip", "tests": "test_a"}, kind=kind)
    assert [i["id"] for i in project.json("list", "--kind", "bug,hang")["issues"]] == [
        "bug",
        "hang",
    ]


def test_a_second_machine_is_not_dropped_in_silence(project):
    done = project.skipctl("explain", "a.py::test_a", "--platform", "bmg", "--platform", "dg2")
    assert "Machine: dg2" in done.stdout
    assert "explain takes one --platform, so only dg2 counts" in done.stderr


def test_prune_takes_dry_run_and_then_never_writes(project):
    project.write("e.json", '{"version":1,"time":"2026-01-01T00:00:00Z","machine":{},"results":[]}')
    project.skipctl("prune", "e.json", "--dry-run")
    for more in (["--apply"], ["--branch", "b"], ["--body", "b.md"]):
        done = project.skipctl("prune", "e.json", "--dry-run", *more, status=2)
        assert "--dry-run writes nothing" in done.stderr


def test_import_knows_exports_names_for_a_format(project):
    project.write("lists/xe2/ops.txt", "a.py::test_a")
    assert project.json("import", "pytest-skip", "lists")["counts"]["imported"] == 1
    assert project.json("import", "triton", "lists")["counts"]["imported_before"] == 1


def test_init_names_its_target_as_asked(project):
    project.skipctl("init", "--platform", "bmg", "--target", "big")
    assert project.json("detect", "--target", "big")["platform"] == "bmg"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("add --id=a:b", "use letters"),
        ("add --env=A", "NAME=VALUE"),
        ("verify --shard=0/2", "like 2/8"),
        ("verify --devices=a", "like 0,1"),
        ("record a --time=soon", "year first"),
        ("record a --commit=HEAD", "hash"),
    ],
)
def test_a_bad_value_is_told_its_flag_and_its_form(project, line, advice):
    message = project.skipctl(*line.split(), status=2).stderr
    assert advice in message
    assert line.split()[-1].partition("=")[0] in message
