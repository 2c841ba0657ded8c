"""From failures to rules: one for each cause, selecting no more than was reported."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from skipctl.model.dtypes import DTYPES
from skipctl.model.nodeid import NodeId
from skipctl.model.outcome import Outcome, Status
from skipctl.results.tables import status_signature
from skipctl.rules.judge import KIND_OF_STATUS
from skipctl.rules.selectors import parse_selector
from skipctl.rules.signatures import headline, stable_signature

_DTYPE_AT_THE_END = re.compile(
    rf"(.*_(?:xpu|cuda|cpu|mps)_)({'|'.join(DTYPES)})|([^\[]*)\[({'|'.join(DTYPES)})\]"
)


def signature_for(failure: Outcome) -> str | None:
    """For a crash or a hang, use words that verify's own message for it has too."""
    line = headline(failure.error)
    if failure.status is Status.HUNG:
        return "timed out" if "timed out" in line else None
    if failure.is_worker_crash:
        return "crashed"
    if re.fullmatch(r"[a-z]\w*", line):
        return status_signature(line)
    return stable_signature(failure.error)


def kind_for(failures: Sequence[Outcome]) -> str:
    kinds = {KIND_OF_STATUS.get(failure.status, "bug") for failure in failures}
    return kinds.pop() if len(kinds) == 1 else "bug"


def fold_dtypes(
    tests: Sequence[str], others: Iterable[NodeId], root: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Return selectors and dtypes that select none of `others`, the tests known to exist."""
    groups: dict[str, list[str]] = defaultdict(list)
    pattern_of = {}
    for text in tests:
        if found := _DTYPE_AT_THE_END.fullmatch(text):
            pattern_of[text] = f"{found[1]}*" if found[1] else found[3]
            groups[pattern_of[text]].append(found[2] or found[4])
    dtypes = max(groups.values(), key=len, default=[])
    folded = {pattern for pattern, own in groups.items() if set(own) == set(dtypes)}
    # A test that stays listed by its id has to pass the filter as well.
    if len(dtypes) < 2 or any(NodeId.parse(text).dtypes.isdisjoint(dtypes) for text in tests):
        return list(tests), []
    reported = [parse_selector(text) for text in tests if pattern_of.get(text) in folded]
    wide = [parse_selector(pattern) for pattern in folded]
    for test in others:
        is_selected = test.dtypes.intersection(dtypes) and any(s.matches(test, root) for s in wide)
        if is_selected and not any(s.matches(test, root) for s in reported):
            return list(tests), []
    selectors = (pattern_of[text] if pattern_of.get(text) in folded else text for text in tests)
    return list(dict.fromkeys(selectors)), sorted(dtypes, key=DTYPES.index)


def rules_for(
    failures: Sequence[Outcome], *, is_intermittent: bool, action: str | None, errors: Sequence[str]
) -> list[dict[str, Any]]:
    """A given `action` or `errors` replaces the proposed one."""
    by_cause: dict[tuple[str, str | None], dict[str, None]] = defaultdict(dict)
    usual = "flaky" if is_intermittent else "xfail"
    for failure in failures:
        proposed = "skip" if failure.status in KIND_OF_STATUS else usual
        tests = by_cause[action or proposed, None if errors else signature_for(failure)]
        tests[failure.id] = None
        if failure.is_class_unknown:
            tests[failure.id.replace("::", "::*::", 1)] = None
    return [
        {
            "action": chosen,
            "error": list(errors) or signature,
            "intermittent": is_intermittent and chosen == "skip",
            "tests": list(tests),
        }
        for (chosen, signature), tests in by_cause.items()
    ]
