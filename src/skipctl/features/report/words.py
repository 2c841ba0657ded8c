"""A rule, in words."""

from typing import Any

from skipctl.rules.conditions import describe
from skipctl.rules.patterns import REGEX_PREFIX
from skipctl.rules.rules import Rule

_VERBS = {
    "skip": "Skip these tests",
    "xfail": "Expect these tests to fail",
    "flaky": "Allow these tests to fail now and then",
    "workaround": "Run these tests with a workaround",
}


def in_words(rule: Rule) -> dict[str, Any]:
    """Return a sentence, and labelled lists with all else that the rule says."""
    sentence = f"{_VERBS[rule.action]} on {'; or on '.join(map(describe, rule.when or [{}]))}."
    if rule.intermittent:
        sentence += " They do not fail every time."
    if rule.may_crash:
        sentence += " A crash or a hang with this error is known too."
    patterns = [text for text in rule.error if text.startswith(REGEX_PREFIX)]
    parts = [
        ("Tests", rule.tests),
        ("Only in the files", rule.files),
        ("Only with the dtypes", rule.dtypes),
        ("Only with the parameters", [f"{k} = {' or '.join(v)}" for k, v in rule.params.items()]),
        ("Except on", [describe(c) for c in rule.unless if "tests" not in c]),
        *((f"Except, on {describe(c)}", c["tests"]) for c in rule.unless if "tests" in c),
        ("The error contains", [text for text in rule.error if text not in patterns]),
        ("The error matches", [text.removeprefix(REGEX_PREFIX) for text in patterns]),
        ("Sets the variables", [f"{name}={value}" for name, value in rule.env.items()]),
    ]
    return {
        "action": rule.action,
        "line": rule.line,
        "sentence": sentence,
        "parts": [{"label": label, "values": values} for label, values in parts if values],
    }
