import pytest

from tests.support.founding import CASE_1, CASE_2, CASE_4, EXTENDED, MODEL
from tests.support.project import REPOSITORY, shared_data

DB = ["--db", REPOSITORY / "skiplists"]
LAYOUT = "huggingface/training::LayoutLMForSequenceClassification[float32]"
DOCTR = "torchbench/inference::doctr_reco_predictor[bfloat16]"
NEAR_MISSES = [CASE_2[0].replace("float16", "bfloat16"), CASE_2[0].replace("extended/", "")]


@pytest.mark.parametrize(
    ("platform", "system", "expected"),
    [
        ("lnl", "windows", {CASE_1: "skip"}),
        ("lnl", "linux", {}),
        ("arc-pro-a60", "linux", dict.fromkeys(CASE_2, "xfail")),
        ("0xe20b", "linux", {CASE_4: "flaky"}),
        ("pvc", "linux", {MODEL: "workaround", DOCTR: "xfail"}),
        ("arl-h", "linux", {LAYOUT: "xfail"}),
        ("sm90", "linux", {}),
    ],
)
def test_each_case_applies_on_its_platform_alone(project, platform, system, expected):
    ids = [CASE_1, *CASE_2, CASE_4, MODEL, DOCTR, LAYOUT, *NEAR_MISSES]
    actions = project.actions(ids, *DB, "--platform", platform, "--os", system)
    assert {test: action for test, action in zip(ids, actions, strict=True) if action} == expected


def test_case_2_selects_its_14_among_the_real_tests(project):
    inventory = shared_data("xpu-ops/node-ids.txt.gz")
    tests = project.json("explain", *DB, "--inventory", inventory, "--target", "dg2-linux")["tests"]
    hidden = {test["id"].partition(EXTENDED)[2] for test in tests if test["action"]}
    assert hidden == {test.partition(EXTENDED)[2] for test in CASE_2}
    assert len(hidden) == 14


def test_near_misses_say_why(project):
    text = project.skipctl(
        "explain", *DB, "--target", "bmg-linux", CASE_2[0], *NEAR_MISSES, CASE_1[:-1]
    ).stdout
    for reason in (
        "`when` asks for platform dg2",
        "`dtypes` asks",
        "`files` asks",
        "name is similar",
    ):
        assert reason in text


def test_list_filters_by_machine(project):
    assert len(project.json("list", *DB)["issues"]) == 5
    issues = project.json("list", *DB, "--platform", "bmg", "--os", "linux")["issues"]
    assert [issue["id"] for issue in issues] == ["negative-benchmark-time"]
