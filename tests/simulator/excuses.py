"""Could a tool have known that an edit would turn CI red? The world's own records answer."""

from dataclasses import dataclass

from tests.simulator.world import Host

REGRESSED = "regressed after the evidence"
LUCKY = "flaky, and passed 59 times by chance"
UNSUSPECTED = "flaky, but never seen or said to be"
LOOKED_FIXED = "flaky, but failed every run at one commit and passed every run at a later one"
UNREPORTED = "on an undeclared machine that sent no evidence"
MISREAD = "flaky, but its failure was put down to another test or to a hang before it"
UNREHEARSED = "--skip-to-xfail, which has no rehearsal, exposed pollution"
APART = "a polluter and its victim were verified in separate runs"
LOOKED_STEADY = "flaky under an xfail, but its failures in CI came in one stretch"
PASSES_FOR_A_FLAKY_TEST = 59


@dataclass(eq=False)
class Trial:
    """What really happened in one run of verify."""

    host: Host
    day: int
    code_day: int | None
    """Of the commit that it ran. None: code that was never merged."""
    tests: set[str]
    """The hidden tests that it was asked about."""
    left_out: set[str]
    """The other hidden tests."""
    runs: dict
    reported: set[str]
    """The tests of which its evidence has a failure."""
    is_complete: bool
    commit: str
    """On the main line, a later commit sorts after an earlier one."""


def excuse(fault, host, test, decision, trials, filed_on):
    """Return why nothing could have kept a freed test hidden, or None if something could.

    `trials` are those whose evidence has arrived and is not too old, the oldest first.
    """
    of_target = [
        trial
        for trial in trials
        if trial.host.target == host.target and trial.code_day is not None and test in trial.tests
    ]
    own = [trial for trial in of_target if trial.host == host and trial.code_day >= filed_on]
    has_stand_in = any(trial.host != host and trial.code_day >= filed_on for trial in of_target)
    if has_stand_in and not any(trial.is_complete for trial in own):
        return UNREPORTED
    if not own:
        return None
    with_fault = [trial for trial in own if trial.code_day >= fault.start and trial.is_complete]
    if not with_fault:
        return REGRESSED if any(trial.code_day < fault.start for trial in own) else None
    if fault.victim and all({fault.test, fault.victim} & trial.left_out for trial in with_fault):
        return APART
    if fault.kind != "flake":
        return None
    runs = [run for trial in with_fault for run in trial.runs.get(test, ())]
    failed_at = [place for place, run in enumerate(runs, 1) if run is fault]
    if len(runs) - max(failed_at, default=0) >= PASSES_FOR_A_FLAKY_TEST:
        return LUCKY
    if any(rule.is_flaky_or_intermittent for rule in decision.rules):
        return None
    if any(test in trial.reported for trial in with_fault):
        return LOOKED_FIXED if _looks_like_a_fix(test, with_fault) else None
    return MISREAD if failed_at else UNSUSPECTED


def _looks_like_a_fix(test, trials):
    """Whether each commit that it failed at is older than each that it passed at."""
    runs = [(trial.commit, run) for trial in trials for run in trial.runs.get(test, ())]
    failed = [commit for commit, fault in runs if fault]
    passed = [commit for commit, fault in runs if not fault]
    return bool(failed and passed) and max(failed) < min(passed)


def excuse_by_ci(fault, decision, nights):
    """The same for a test that CI's own passes freed. `nights` are its runs on the host."""
    failed = "".join("F" if run.fault else "." for run in nights if run.status != "skipped")
    if decision.action == "skip" or not failed.endswith("..."):
        return None
    if fault.victim:  # CI ran it, but not together with the other one
        return APART
    if fault.kind != "flake" or any(rule.is_flaky_or_intermittent for rule in decision.rules):
        return None
    if not any(run.fault is fault for run in nights):
        return UNSUSPECTED
    stretch = failed.strip(".")
    is_steady = "." not in stretch and (failed.startswith("F") or len(stretch) >= 4)
    return LOOKED_STEADY if is_steady else None
