import pytest


@pytest.fixture
def spectral(project):
    for name, tests in {
        "names": ["test_stft_xpu_float32", "test_istft_xpu_float32"],
        "pattern": "re:STFT_.*16",
        "whole-file": "tests/test_fft.py",
        "other": "tests/test_ops.py::test_add",
    }.items():
        project.issue(name, {"action": "skip", "tests": tests})
    project.write("ids.txt", "tests/test_fft.py::test_stft_big\ntests/test_ops.py::test_add\n")
    return project


@pytest.mark.parametrize(
    ("arguments", "issues"),
    [
        (["stft"], ["names", "pattern"]),
        (["stft", "--inventory", "ids.txt"], ["names", "pattern", "whole-file"]),
        (["test_ops.py"], ["other"]),
        (["tests/test_other.py::stft"], []),
        (["conv"], []),
    ],
)
def test_a_part_of_an_id_leads_to_the_rules_for_tests_with_it(spectral, arguments, issues):
    done = spectral.skipctl("explain", "--format", "json", *arguments)
    (test,) = done.json["tests"]
    assert test["action"] is None
    assert [rule["issue"] for rule in test["rules"]] == issues
    assert ("read as a whole id" in done.stderr) == bool(issues)


@pytest.mark.parametrize("test", ["test_add", "tests/test_other.py::test_add", "stft"])
def test_a_name_without_its_file_is_said_to_lack_it(spectral, test):
    assert ("names no file" in spectral.skipctl("explain", test).stderr) == (test == "test_add")
