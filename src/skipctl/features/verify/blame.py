"""Explain a failure in the rehearsal by the other test that causes it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from skipctl.features.verify.bisection import is_confirmed, smallest_cause
from skipctl.features.verify.experiments import Experimenter, Observation, Setup
from skipctl.model.outcome import Outcome
from skipctl.runners.runner import files_of

Experiment = Callable[[Sequence[str]], Observation]


@dataclass
class Cause:
    tests: list[str]
    """One, unless it takes several together. A file stands for its import."""
    order: Sequence[str] | None
    """The tests that reproduce the failure in one process, if any do."""


def _search(failure: Outcome, suspects: Sequence[str], run: Experiment) -> list[str] | None:
    def fails(some: Sequence[str]) -> bool:
        return run(some).has(failure)

    def passes_without() -> bool:
        # The victim may have a fault of its own too, which shows as another error.
        return not run([]).has(failure)

    if not suspects or not fails(suspects) or not passes_without():
        return None
    cause = smallest_cause(suspects, fails)
    return cause if is_confirmed(cause, fails, passes_without) else None


def find_polluter(
    experimenter: Experimenter,
    failure: Outcome,
    seen: Observation,
    freed: Collection[str],
    likely: Sequence[str],
) -> Cause | None:
    """Find what a freed test fails after. `likely` has been the cause for others."""
    victim = failure.id

    def run(some: Sequence[str]) -> Observation:
        tests = [*(test for test in some if "::" in test), victim]
        return experimenter.observe(Setup(files_of([*some, victim]), order=tests), freed)

    before = seen.tests_before(victim)
    other_files = [file for file in seen.files if file not in files_of([victim])]
    # The last list is for a test that needs both an import and an earlier test.
    both = [*other_files, *before] if before and other_files else []
    for suspects in ([t for t in likely if t in before], before, other_files, both):
        if cause := _search(failure, suspects, run):
            return Cause(cause, [*cause, victim])
    return None


def find_breaker(
    experimenter: Experimenter,
    failure: Outcome,
    seen: Observation,
    setup: Setup,
    freed: Sequence[str],
) -> Cause | None:
    """Find the freed test that makes another fail. None: that one is flaky by itself."""
    victim, before = failure.id, seen.tests_before(failure.id)
    is_freed = set(freed).__contains__
    freed_before = list(filter(is_freed, before))

    def experiments() -> Iterator[tuple[Sequence[str], Callable[[Sequence[str]], Setup]]]:
        """The cheapest first."""
        if "::" in victim:
            yield freed_before, lambda some: Setup(files_of([*some, victim]), order=[*some, victim])
            if len(before) > len(freed_before):
                yield freed, lambda _: Setup(seen.files, order=[*before, victim])
        yield freed, lambda _: setup

    for suspects, arrange in experiments():

        def run(some: Sequence[str]) -> Observation:
            return experimenter.observe(arrange(some), some)  # noqa: B023

        if cause := _search(failure, suspects, run):
            pair = [*cause, victim]
            if "::" in victim and suspects is not freed_before:
                alone = experimenter.observe(Setup(files_of(pair), order=pair), cause)
                return Cause(cause, pair if alone.has_failed(victim) else None)
            return Cause(cause, pair if "::" in victim else None)
    return None
