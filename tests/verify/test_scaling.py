"""`verify --history`, on simulated processes."""

from types import SimpleNamespace

import pytest

from skipctl.database.choice import MachineChoice
from skipctl.features.verify.run import Request, Verification
from skipctl.history.address import Address
from tests.simulator import ci
from tests.simulator.processes import Launcher
from tests.simulator.seams import Surroundings
from tests.simulator.world import TESTS, Code, Host
from tests.support import memory
from tests.support.history import write_nights

ONE_IN_TEN = "." * 9 + "x"


@pytest.mark.parametrize(
    ("action", "strip", "explicit", "repeats"),
    [
        ("flaky", ONE_IN_TEN, None, 190),
        ("xfail", ONE_IN_TEN * 10, None, 34),
        ("skip", ONE_IN_TEN * 10 + "ss", None, 34),
        ("xfail", ONE_IN_TEN, 7, 7),
        ("flaky", "s", None, 59),
        ("xfail", "xxx..", None, 3),
        ("xfail", "....xx", None, 3),
    ],
)
def test_repeats_follow_this_targets_record(tmp_path, action, strip, explicit, repeats):
    test, file, said = TESTS[0], tmp_path / "h.sqlite", []
    write_nights(file, memory.machine("pvc", os="linux"), {test: ".x.x."})
    database, host = memory.with_rules({"action": action, "tests": test}), Host("host", "bmg")
    launcher = Launcher(Code([]), ci.decisions(database, host), None)
    progress = SimpleNamespace(say=said.append, begin=lambda *_: None, advance=lambda *_: None)
    with Surroundings().in_place({}) as surroundings:
        surroundings.host, surroundings.head = host, SimpleNamespace(sha=None)
        history = Address(str(file))
        request = Request(MachineChoice(), flaky_repeat=explicit, prestart=False, history=history)
        verification = Verification(database, request, launcher)
        write_nights(file, verification.matcher.machine, {test: strip})
        [result] = verification.run(progress).results
    assert (result.verdict, result.passes) == ("fixed", repeats)
    assert (f"{repeats} repeats" in str(said)) == (repeats not in (3, 59))


def test_the_evidence_does_not_replace_the_history(project):
    project.issue("a", {"action": "skip", "tests": "test_x"})
    write_nights(project.root / "h.sqlite", memory.machine("bmg"), {"test_x": "."})
    before = (project.root / "h.sqlite").read_bytes()
    project.skipctl("verify", "--history", "h.sqlite", "-o", "h.sqlite", status=2)
    assert (project.root / "h.sqlite").read_bytes() == before
