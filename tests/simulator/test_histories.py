import pytest

from skipctl.features.verify.verdicts import Rehearsed
from tests.simulator.driver import BY_CI, MISSED, RED, simulate

_BLOCK = 50


@pytest.mark.parametrize("first", range(0, 300, _BLOCK))
def test_no_edit_turns_ci_red_and_every_fixed_test_is_freed(first):
    """`python -m tests.simulator --histories 1 --first SEED --trace` tells one history."""
    figures = simulate(range(first, first + _BLOCK))
    assert figures.violations == []
    assert figures.counts["tests freed"] > _BLOCK


def test_both_hold_when_prune_is_given_the_history_of_ci_too():
    figures = simulate(range(_BLOCK), records=True)
    assert figures.violations == []
    assert figures.counts[BY_CI] > 5


def test_a_seed_always_gives_the_same_history():
    traces = [], []
    for trace in traces:
        simulate([7], lambda step, trace=trace: trace.append(str(step)))
    assert traces[0] == traces[1]
    assert len(traces[0]) > 10


def _pass_unrehearsed(rehearsal, tests):
    rehearsal.results.update(dict.fromkeys(tests, Rehearsed("suite", "fixed")))


WITHOUT = {
    "the rehearsal": (RED, {"features.verify.rehearsal.Rehearsal.run": _pass_unrehearsed}),
    "the check that a machine is the target": (
        RED,
        {"features.prune.targets._identify": lambda targets, _: (targets, None)},
    ),
    "the check that HEAD has the commit": (
        RED,
        {"features.prune.evidence_set.EvidenceSet.doubt": lambda *_: None},
    ),
    "the check that the rule is older than the commit": (
        RED,
        {"features.prune.rule_doubts.RuleDoubts.about_commit": lambda *_: None},
    ),
    "the repeats of flaky tests": (
        RED,
        {
            "features.verify.run.passes_needed": lambda: 3,
            "features.prune.weighing.passes_needed": lambda: 3,
        },
    ),
    "exceptions under unless": (
        MISSED,
        {
            "features.prune.proposal.exempt_everywhere": lambda *_, **__: None,
            "features.prune.unless_edits.TargetException.add": lambda *_, **__: None,
        },
    ),
}


@pytest.mark.parametrize("guard", WITHOUT)
def test_the_simulator_notices_the_loss_of(guard, monkeypatch):
    violation, replacements = WITHOUT[guard]
    for name, replacement in replacements.items():
        monkeypatch.setattr(f"skipctl.{name}", replacement)
    seed = next((seed for seed in range(300) if simulate([seed]).counts[violation]), None)
    assert seed is not None
    monkeypatch.undo()
    assert simulate([seed]).violations == []
