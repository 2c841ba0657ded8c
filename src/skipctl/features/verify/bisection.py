"""Find the tests that make another one fail."""

from collections.abc import Callable, Sequence

# A test that fails every second or third time, or by chance, is unlikely to follow this order.
_WITH_THE_CAUSE = (True, True, False, False, True, False)

Fails = Callable[[Sequence[str]], bool]
"""Run an experiment with these suspects, and say whether the same error came."""


def smallest_cause(suspects: Sequence[str], fails: Fails) -> list[str]:
    """Halve suspects that are known to reproduce a failure. Their order is kept."""
    place = {suspect: index for index, suspect in enumerate(suspects)}

    def narrow(group: list[str], kept: list[str]) -> list[str]:
        if len(group) == 1:
            return group
        first, second = group[: len(group) // 2], group[len(group) // 2 :]
        for half in (second, first):
            if fails(sorted(kept + half, key=place.__getitem__)):
                return narrow(half, kept)
        first = narrow(first, kept + second)  # it takes tests of both halves
        return first + narrow(second, kept + first)

    return narrow(list(suspects), [])


def is_confirmed(cause: Sequence[str], fails: Fails, passes_without: Callable[[], bool]) -> bool:
    """Without this, a flaky test would convict a bystander."""
    return all(fails(cause) if has_it else passes_without() for has_it in _WITH_THE_CAUSE)
