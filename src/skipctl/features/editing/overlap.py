"""Whether two selectors may have a test in common, where the tests are not known.

Taken strictly, nearly any two may: `test_a` could be a class that holds `test_b`. So this assumes
what is usual: a class starts with a capital, and is nested only where a selector shows it.
"""

import re

from skipctl.model.nodeid import Parts
from skipctl.rules.patterns import glob_matches, required_texts
from skipctl.rules.selectors import Selector


def may_overlap(first: Selector, second: Selector) -> bool:
    if first.regex is not None:
        return _regex_may_match(first.regex, second)
    if second.regex is not None:
        return _regex_may_match(second.regex, first)
    if None not in (first.params, second.params) and first.params != second.params:
        return False
    return _names_may_overlap(first, second) and paths_may_overlap(first, second)


def names_a_function(selector: Selector) -> bool:
    if not selector.names:
        return False
    initial = selector.names[-1][0]
    return selector.params is not None or not (initial.isupper() or initial == "*")


def paths_may_overlap(first: Selector, second: Selector) -> bool:
    if not first.path or not second.path:
        return True
    if not first.is_folder and not second.is_folder:
        return all(map(_globs_overlap, reversed(first.path), reversed(second.path)))
    folder, other = (first, second) if first.is_folder else (second, first)
    if len(other.path) == 1 and not other.is_folder:  # a file's name says nothing of its folder
        return True
    return any(
        all(map(_globs_overlap, outer[start:], inner))
        for outer, inner in ((folder.path, other.path), (other.path, folder.path))
        for start in range(len(outer))
    )


def _globs_overlap(first: str, second: str) -> bool:
    if "*" not in first or "*" not in second:
        return glob_matches(first, second) or glob_matches(second, first)
    start, longer_start = sorted((text.partition("*")[0] for text in (first, second)), key=len)
    end, longer_end = sorted((text.rpartition("*")[2] for text in (first, second)), key=len)
    return longer_start.startswith(start) and longer_end.endswith(end)


def _names_may_overlap(first: Selector, second: Selector) -> bool:
    if not first.names or not second.names:
        return True
    return _may_follow(first, second) or _may_follow(second, first)


def _may_follow(head: Selector, tail: Selector) -> bool:
    """Whether a chain of names can start with one selector's, and hold the other's too."""
    # Names after a path start the chain.
    for start in range(1 if tail.path else len(head.names) + 1):
        rest: Parts = head.names[start:]
        if len(tail.names) > len(rest) and names_a_function(head):
            continue
        if len(tail.names) < len(rest) and names_a_function(tail):
            continue
        if not rest and tail.names[0][0].isupper():
            continue
        if all(map(_globs_overlap, rest, tail.names)):
            return True
    return False


def _regex_may_match(pattern: str, other: Selector) -> bool:
    """It may match a class or parameters that `other` omits, unless it names other functions."""
    if not names_a_function(other) or "*" in other.names[-1]:
        return True
    functions = [re.search(r"test_\w+", text) for text in required_texts(pattern)]
    return not functions or any(not found or found[0] in other.names[-1] for found in functions)
