import gzip
import json
import os
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.support.project import REPOSITORY, shared_data

TARGETS = {name: {"platform": name} for name in ("bmg", "pvc")}
IDS = [f"t/test_a.py::T::test_{name}" for name in ("add", "addmm", "mul")]
RULE = {"action": "xfail", "error": "E", "when": {"platform": "bmg"}, "tests": "test_add"}


@pytest.fixture
def repository(project):
    project.configure(targets=TARGETS)
    project.write("ids.txt", "\n".join(IDS))
    project.issue("a", RULE)
    project.commit()
    project.git("switch", "-qc", "change")
    return project


def impact(project, *arguments):
    entries = project.json("lint", "--base", "main", *arguments)["impact"]
    assert [entry["target"] for entry in entries] == list(TARGETS)
    return {
        (e["target"], key): e[key]
        for e in entries
        for key in ("hidden", "restored", "weakened")
        if e[key]
    }


@pytest.mark.parametrize(
    ("change", "on_tests", "on_selectors"),
    [
        ({"tests": "test_add*"}, {("bmg", "hidden"): IDS[1:2]}, {("bmg", "hidden"): ["test_add*"]}),
        (
            {"when": {"platform": "pvc"}},
            {("bmg", "restored"): IDS[:1], ("pvc", "hidden"): IDS[:1]},
            {("bmg", "restored"): ["test_add"], ("pvc", "hidden"): ["test_add"]},
        ),
        ({"when": {"platform": "xe2"}, "error": "E: more"}, {}, {}),
        ({"action": "skip"}, {("bmg", "weakened"): IDS[:1]}, {("bmg", "weakened"): ["test_add"]}),
        ({"error": None}, {("bmg", "weakened"): IDS[:1]}, {("bmg", "weakened"): ["test_add"]}),
    ],
)
def test_impact(repository, change, on_tests, on_selectors):
    repository.issue("a", {key: value for key, value in {**RULE, **change}.items() if value})
    assert impact(repository, "--inventory", "ids.txt") == on_tests
    assert impact(repository) == on_selectors
    assert ("weakened-rule" in repository.skipctl("lint", "--base", "main").stdout) == (
        ("bmg", "weakened") in on_tests
    )


def test_only_the_change_counts(repository):
    repository.git("switch", "-q", "main")
    repository.issue("later", {"action": "skip", "tests": "test_mul"})
    repository.commit()
    repository.git("switch", "-q", "change")
    (repository.db / "a.yaml").unlink()
    repository.write(
        "skiplists/ops/b.yml",
        "version: 1\ntitle: About a\nrules:\n- {tests: [test_add], action: xfail, error: "
        "E, when: {platform: b580}}",
    )
    assert impact(repository, "--strict") == {}
    repository.issue("c")
    assert "c.yaml" in repository.skipctl("lint", "--base", "main", "--strict", status=1).stdout


def test_widening_a_selector_among_the_real_tests(repository):
    inventory = shared_data("xpu-ops/node-ids.txt.gz")
    prefix = "test/xpu/extended/test_ops_xpu.py::TestCommonXPU::test_compare_cpu_log"
    repository.issue("a", {**RULE, "tests": f"{prefix}_xpu_float32"})
    repository.commit()
    repository.git("branch", "-f", "main")
    repository.issue("a", {**RULE, "tests": f"{prefix}*"})
    ids = gzip.decompress(inventory.read_bytes()).decode().split()
    expected = [test for test in ids if test.startswith(prefix) and test != f"{prefix}_xpu_float32"]
    assert impact(repository, "--inventory", inventory) == {("bmg", "hidden"): expected}


def test_bases_that_cannot_be_used(repository, tmp_path):
    assert "git fetch" in repository.skipctl("lint", "--base", "nowhere", status=2).stderr
    assert (
        "needs git"
        in repository.skipctl("lint", "--base", "main", env={"PATH": ""}, status=2).stderr
    )
    repository.commit()
    repository.git(
        "clone",
        "-q",
        "--depth=1",
        "--no-single-branch",
        repository.root.as_uri(),
        tmp_path / "shallow",
    )
    assert (
        "fetch-depth: 0"
        in repository.skipctl("lint", "--base", "main", cwd="../shallow", status=2).stderr
    )
    repository.write("fresh/a.yaml", repository.read("skiplists/a.yaml"))
    assert (
        "newly hidden"
        in repository.skipctl("lint", "--db", "fresh", "--base", "main", "--strict").stdout
    )


@pytest.mark.parametrize("name", ["text", "github", "markdown"])
def test_users_text_stays_text(repository, name):
    hostile = "x\n::error::y ##[error] [red]z[/red] <b> **b** | \x1b[31m"
    repository.issue(
        "b", {"action": "skip", "tests": f"t[{hostile}]"}, title=hostile, links=hostile
    )
    out = repository.skipctl("lint", "--base", "main", "--format", name, status=1).stdout
    out += repository.skipctl("list").stdout if name == "text" else ""
    assert not any(line.lstrip().startswith("::error::") for line in out.splitlines())
    assert "\x1b" not in out
    assert "##[" not in out
    if name == "markdown":
        assert r"\[red\]z\[/red\] &lt;b&gt; \*\*b\*\* \|" in out
    else:
        assert "[red]z[/red]" in out


def test_sarif_validates(repository):
    schema = os.environ.get("SARIF_SCHEMA")
    if not schema:
        pytest.skip("SARIF_SCHEMA names no copy of the SARIF 2.1.0 schema")
    repository.write("skiplists/a b.yaml", "version: 1")
    sarif = repository.skipctl("lint", "--format", "sarif", cwd="skiplists", status=1).json
    jsonschema.validate(sarif, json.loads(Path(schema).read_text(encoding="utf-8")))
    assert sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"][
        "artifactLocation"
    ] == {"uri": "skiplists/a%20b.yaml"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
def test_the_actions_command(repository):
    script = YAML(typ="safe").load(REPOSITORY / "action.yml")["runs"]["steps"][-1]["run"]
    repository.issue("a", {**RULE, "action": "skip"})
    inputs = {
        "PYTHON": sys.executable,
        "DB": "skiplists",
        "BASE": "main",
        "INVENTORY": "ids.txt",
        "STRICT": "true",
    }
    done = repository.run(
        "bash", "-ec", script, env={**inputs, "GITHUB_STEP_SUMMARY": "summary"}, status=1
    )
    assert done.stdout.startswith("::warning file=skiplists/a.yaml,line=6,")
    assert "1 test weakened" in repository.read("summary")
