"""A check's result as text, Markdown or JSON."""

from collections.abc import Callable, Iterator
from typing import Any

from skipctl.features.triage.checking import CATEGORIES, FAILING_CATEGORIES, Check
from skipctl.support.text import count, markdown, markdown_code

_TESTS_SHOWN = 10
_GROUPS_SHOWN = 50
_HEADINGS = {
    "new": "New failures",
    "changed": "Known issues that fail in a new way",
    "ambiguous": "Cannot be told from these results",
    "known": "Known failures",
    "now_passing": "Now passing",
}

Group = tuple[str, list[str]]


def _cascade(culprit: str, victims: list[str]) -> Group:
    label = f"{culprit} left its process unusable"
    if victims:
        label += f", and {count(len(victims), 'test')} untested; `skipctl run` runs them afresh"
    return label, victims


def _sections(check: Check) -> Iterator[tuple[str, list[Group]]]:
    if check.problems:
        yield "The run is not complete", [(problem, []) for problem in check.problems]
    if check.cascades:
        by_size = sorted(check.cascades.items(), key=lambda entry: -len(entry[1]))
        yield "Fatal errors", [_cascade(culprit, list(victims)) for culprit, victims in by_size]
    for category in CATEGORIES:
        groups = []
        for tests in check.by_cause(category):
            first = check.tests[tests[0]]
            is_known = category == "known"  # they need no action, so their issues say enough
            parts = ["" if is_known else first.error, ", ".join(first.issues), first.note]
            label = " | ".join(filter(None, parts)) or "no error shown"
            groups.append((f"{count(len(tests), 'test')}: {label}", [] if is_known else tests))
        if groups:
            yield _HEADINGS[category], groups
    if vanished := check.vanished():
        yield "Vanished", [(f"{count(len(vanished), 'test')} did not run", vanished)]


def tally(check: Check) -> str:
    counts = [f"{len(check.ids(name)):,} {name.replace('_', ' ')}" for name in CATEGORIES]
    if victims := check.victims:
        counts.append(f"{len(victims):,} untested")
    return f"{count(check.total, 'result')}: {', '.join(counts)}"


def _render(
    check: Check,
    heading: Callable[[str], str],
    group: Callable[[str], str],
    item: Callable[[str], str],
) -> Iterator[str]:
    for title, groups in _sections(check):
        yield heading(title)
        for label, tests in groups[:_GROUPS_SHOWN]:
            yield group(label)
            yield from map(item, tests[:_TESTS_SHOWN])
            if len(tests) > _TESTS_SHOWN:
                yield item(f"... and {len(tests) - _TESTS_SHOWN:,} more")
        if len(groups) > _GROUPS_SHOWN:
            yield group(f"... and {len(groups) - _GROUPS_SHOWN:,} more groups")
        yield ""
    yield tally(check)


def as_lines(check: Check) -> Iterator[str]:
    return _render(check, "{}:".format, "  {}".format, "    {}".format)


def as_json(check: Check) -> dict[str, Any]:
    causes = [
        {"category": category, "error": check.tests[tests[0]].error, "tests": tests}
        for category in FAILING_CATEGORIES
        for tests in check.by_cause(category)
    ]
    return {
        **{category: check.ids(category) for category in CATEGORIES},
        "vanished": check.vanished(),
        "problems": check.problems,
        "cascades": [
            {"culprit": culprit, "victims": list(victims)}
            for culprit, victims in check.cascades.items()
        ],
        "causes": causes,
        "results": check.total,
    }


def as_markdown(check: Check) -> str:
    lines = _render(
        check,
        "### {}\n".format,
        lambda text: f"- {markdown(text)}",
        lambda text: f"  - {markdown_code(text)}",
    )
    return "## skipctl check\n\n" + "\n".join(lines) + "\n"
