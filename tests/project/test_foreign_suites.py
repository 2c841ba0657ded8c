"""Suites that ship in other projects' wheels."""

import importlib.util
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest


def outcomes(project, paths, **options):
    project.pytest(
        *paths, "-p", "no:cacheprovider", "--junitxml", "run.xml", status=None, **options
    )
    return {
        (case.get("classname"), case.get("name")): [
            child.tag for child in case if child.tag != "properties"
        ]
        for case in ET.parse(project.root / "run.xml").iter("testcase")
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "files", "name"),
    [
        ("numpy", ["fft/tests", "polynomial/tests/test_polyutils.py"], "test_trimseq"),
        ("jsonschema", ["tests/test_utils.py", "tests/test_types.py"], "test_equal_lists"),
    ],
)
def test_only_the_named_tests_differ(project, package, files, name):
    found = importlib.util.find_spec(package) or pytest.skip(f"needs {package}")
    paths = [Path(found.origin).parent / file for file in files]
    plain = outcomes(project, paths, db=False)
    assert len(plain) > 30
    assert outcomes(project, paths) == plain
    project.issue("a", {"action": "skip", "tests": name})
    ruled = outcomes(project, paths)
    differing = {key[1] for key in plain if plain[key] != ruled[key]}
    assert differing == {name}
    assert project.verdicts("--repeat", "1", "--", *paths) == {name: "fixed"}
