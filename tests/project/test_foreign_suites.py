"""Suites that ship in other projects' wheels."""

import importlib.util
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

SUITES = {
    "numpy": (["fft/tests", "polynomial/tests/test_polyutils.py"], "test_trimseq"),
    "jsonschema": (["tests/test_utils.py", "tests/test_types.py"], "test_equal_lists"),
}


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
def test_only_the_named_tests_differ(project):
    paths, names = [], []
    for package, (files, name) in SUITES.items():
        if found := importlib.util.find_spec(package):  # NumPy is optional
            paths += [Path(found.origin).parent / file for file in files]
            names.append(name)
    plain = outcomes(project, paths, db=False)
    assert len(plain) > 30 * len(names)
    assert outcomes(project, paths) == plain
    project.issue("a", {"action": "skip", "tests": names})
    ruled = outcomes(project, paths)
    assert {key[1] for key in plain if plain[key] != ruled[key]} == set(names)
    assert project.verdicts("--repeat", "1", "--", *paths) == dict.fromkeys(names, "fixed")
