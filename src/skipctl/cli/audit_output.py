"""What `audit` prints."""

from collections.abc import Sequence
from typing import Any

from skipctl.cli.output import inform, print_diff, say, say_some
from skipctl.features.audit.adopting import Adoption
from skipctl.results.evidence import SkipResult
from skipctl.support.errors import display_path
from skipctl.support.text import count, shorten

_SKIPS_SHOWN = 50
NOT_LOOKED_FOR = (
    "pytest.skip(), pytest.xfail(), skipTest() and the like in a test's body, which show only when "
    "it runs; give --run"
)


def _line(skip: SkipResult, detail: str) -> str:
    said = shorten(" ".join((skip.reason or skip.comment).split()), 100) or "no reason given"
    tests = count(len(skip.tests), "test")
    return f"{skip.file}:{skip.line}: {skip.action}, {tests}, {detail}: {said}"


def print_list(skips: Sequence[SkipResult], *, has_run: bool) -> None:
    say_some([_line(skip, skip.purpose) for skip in skips], 10 * _SKIPS_SHOWN, "")
    tests = {test for skip in skips for test in skip.tests}
    say(f"{count(len(skips), 'skip or xfail', 'skips and xfails')} on {count(len(tests), 'test')}")
    if not has_run:
        say(f"Not looked for: {NOT_LOOKED_FOR}")


def print_verdicts(skips: Sequence[SkipResult]) -> None:
    passing = [skip for skip in skips if skip.verdict == "fixed" and not skip.stale]
    sections = {
        "Stale": [skip for skip in skips if skip.stale],
        "Passes, but the code gives no reason: decide by hand": [
            skip for skip in passing if skip.purpose == "unknown"
        ],
        "Passes, but is there for another reason": [s for s in passing if s.purpose != "unknown"],
        "Still needed": [skip for skip in skips if skip.verdict not in ("fixed", "not-run")],
        "Not tried": [skip for skip in skips if skip.verdict == "not-run"],
    }
    for heading, own in sections.items():
        if own:
            say(f"{heading}:", bold=True)
            details = [s.purpose if s.verdict == "fixed" else s.note or s.verdict for s in own]
            say_some(list(map(_line, own, map(str, details))), _SKIPS_SHOWN)
    say(f"{len(sections['Stale']):,} of {count(len(skips), 'skip')} stale on this machine")


def skip_json(skip: SkipResult) -> dict[str, Any]:
    """For a skip that was not verified."""
    return skip.model_dump(exclude={"verdict", "stale", "note", "results"})


def adoption_json(adoption: Adoption) -> dict[str, Any]:
    return {
        "adopted": [{**skip_json(skip), "issue": issue} for skip, issue in adoption.adopted],
        "left": [{**skip_json(skip), "why": why} for skip, why in adoption.left],
        "diff": adoption.changes.diff(),
    }


def print_adoption(adoption: Adoption, *, dry_run: bool) -> None:
    """Only the diff goes to standard output, for `git apply`."""
    print_diff(adoption.changes.diff())
    for skip, why in adoption.left[:_SKIPS_SHOWN]:
        inform(f"{skip.file}:{skip.line}: left in the code: {why}")
    if len(adoption.left) > _SKIPS_SHOWN:
        inform(f"... and {len(adoption.left) - _SKIPS_SHOWN:,} more (--format json has all)")
    issues = count(len({issue for _, issue in adoption.adopted}), "known issue")
    moved = f"{'Would move' if dry_run else 'Moved'} {count(len(adoption.adopted), 'skip')}"
    inform(f"{moved} into {issues}; {len(adoption.left):,} left in the code")
    for path in adoption.configured:
        inform(
            f"With skipctl_db in {display_path(path)}, plain pytest applies the whole database; "
            "install skipctl wherever the tests run"
        )
