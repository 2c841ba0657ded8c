"""Seeded, torch-like tests and databases."""

import itertools
import random

DTYPES = ["float16", "bfloat16", "float32", "float64", "int8", "int64"]
PLATFORMS = ["pvc", "dg2", "bmg", "lnl"]
TARGETS = {
    f"{platform}-{system}": {"platform": platform, "os": system}
    for platform in PLATFORMS
    for system in ("linux", "windows")
}
TESTS_PER_FILE = 1800
_SYLLABLES = [
    "add",
    "log",
    "sum",
    "max",
    "norm",
    "conv",
    "pool",
    "exp",
    "mul",
    "fft",
    "sort",
    "pad",
]
_OPERATORS = ["".join(parts) for parts in itertools.product(_SYLLABLES, repeat=3)]
_METHODS = ["compare_cpu", "out", "forward_ad", "noncontiguous_samples", "meta_inplace"]
_FILE = """\
import unittest

class {name}(unittest.TestCase):
    pass

def check(self):
    pass

for name in {tests!r}.split():
    setattr({name}, name, check)
del name
"""


def suite(files):
    """Return the tests' ids."""
    chance = random.Random(1)
    return [
        f"tests/test_ops{number}.py::TestOps{number}XPU::test_{method}{number}_{op}_xpu_{dtype}"
        for number in range(files)
        for method in _METHODS
        for op in chance.sample(_OPERATORS, TESTS_PER_FILE // len(_METHODS) // len(DTYPES))
        for dtype in DTYPES
    ]


def write_suite(folder, ids):
    (folder / "tests").mkdir(parents=True)
    (folder / "pytest.ini").write_text("[pytest]\n")
    for scope, tests in itertools.groupby(ids, lambda test: test.rpartition("::")[0]):
        path, name = scope.split("::")
        names = " ".join(test.rpartition("::")[2] for test in tests)
        (folder / path).write_text(_FILE.format(name=name, tests=names))


def selectors(ids, number):
    """80% exact ids, 10% prefix globs, 9% substring globs and 1% regular expressions."""
    chosen = []
    for index, test in enumerate(random.Random(2).sample(ids, number)):
        stem = test.rpartition("::")[2].rpartition("_xpu_")[0]
        if index % 100 < 80:
            chosen.append(test)
        elif index % 100 < 90:
            chosen.append(f"{stem}_xpu_*")
        elif index % 100 < 99:
            chosen.append(f"*{stem.removeprefix('test')}_*")
        else:
            chosen.append(rf"re:{stem}_xpu_b?float\d+$")
    return chosen


def write_database(folder, chosen, files=1000, *, by_platform=False):
    folder.mkdir()
    for number in range(files):
        when = f"    when: {{platform: {PLATFORMS[number % 4]}}}\n" if by_platform else ""
        tests = "".join(f"      - '{text}'\n" for text in chosen[number::files])
        (folder / f"issue-{number}.yaml").write_text(
            f"version: 1\ntitle: Known issue {number}\n"
            f"links:\n  - https://github.com/example/toy/issues/{number + 1}\n"
            f"rules:\n  - action: skip\n{when}    tests:\n{tests}"
        )
    return folder
