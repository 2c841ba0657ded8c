"""Checks of rules that need nothing but the database."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from skipctl.database.loading import Database
from skipctl.features.lint.conditions import is_undone, why_impossible
from skipctl.features.lint.findings import Finding, finding_at
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.relations import Coverers, condition_covers, filters_cover
from skipctl.rules.rules import Rule


def rule_finding(
    database: Database,
    rule: Rule,
    keys: Sequence[str | int],
    code: str,
    message: str,
    subject: str = "",
) -> Finding:
    """`keys` lead from the rule to the value that the finding is about."""
    document = database.documents[rule.issue.id]
    node = document.root.find("rules", rule.index, *keys)
    return finding_at(code, document, node, message, subject)


def check_rules(database: Database) -> Iterator[Finding]:
    table = database.vocabulary.table
    targets = database.catalog.targets.values()
    coverers = Coverers(database.ruleset)
    listed: dict[tuple[str, str], Rule] = {}
    # Most rules have the conditions of another.
    sound_conditions: set[str] = set()
    for rule in database.ruleset.rules:
        found = partial(rule_finding, database, rule)
        if rule.action in ("xfail", "flaky") and not rule.error:
            yield found(["action"], "no-signature", f"this {rule.action} rule accepts any failure")
        conditions = repr((rule.when, rule.unless, rule.unless and rule.tests))
        if conditions not in sound_conditions:
            if impossible := list(_impossible(database, rule)):
                yield from impossible
            elif targets and not any(map(rule.covers, targets)):
                message = "the rule applies on no configured target"
                yield found(["when"], "no-target", message, json.dumps(rule.when))
            else:
                sound_conditions.add(conditions)
        duplicates = list(_duplicates(database, rule, listed))
        yield from duplicates
        if len(duplicates) < len(rule.tests) and (other := _shadowing(rule, coverers, table)):
            name = f"the {other.action} rule of {other.issue.id}, line {other.line}"
            yield found([], "shadowed-rule", f"{name}, covers all of this rule", min(rule.tests))


def _impossible(database: Database, rule: Rule) -> Iterator[Finding]:
    table = database.vocabulary.table
    found = partial(rule_finding, database, rule)
    for key in ("when", "unless"):
        for index, condition in enumerate(getattr(rule, key)):
            if reason := why_impossible(condition, table):
                yield found([key, index], "impossible-condition", reason, subject=reason)
    if rule.unless and is_undone(rule, table):
        yield found(["unless"], "impossible-condition", "`unless` exempts all that the rule covers")


def _duplicates(
    database: Database, rule: Rule, listed: dict[tuple[str, str], Rule]
) -> Iterator[Finding]:
    effect = rule.effect
    for index, text in enumerate(rule.tests):
        first = listed.get((effect, text))
        if first is None:
            listed[effect, text] = rule
            continue
        place = f"{first.issue.id}, in the rule on line {first.line}"
        message = f"{text} is already in {'this rule' if first is rule else place}"
        finding = rule_finding(
            database, rule, ["tests", index], "duplicate-selector", message, text
        )
        if first is rule:  # across rules, which ticket a test belongs to is for a person to say
            finding.replacement = ""
        yield finding


def _shadowing(rule: Rule, coverers: Coverers, table: PlatformTable) -> Rule | None:
    for other in coverers.of(rule.tests[0]):
        if other is rule or not _overrides(other, rule, table):
            continue
        # Of two equal rules, the later is reported as a duplicate.
        is_equal = other.effect == rule.effect and set(other.tests) == set(rule.tests)
        if not is_equal and all(other in coverers.of(text) for text in rule.tests[1:]):
            return other
    return None


def _overrides(strong: Rule, weak: Rule, table: PlatformTable) -> bool:
    accepts_as_much = not strong.error or (weak.error and set(weak.error) <= set(strong.error))
    does_the_same = strong.action == weak.action and strong.env == weak.env
    same_effect = does_the_same or (strong.action, weak.action) == ("flaky", "xfail")
    return (
        (strong.action == "skip" or (same_effect and bool(accepts_as_much)))
        and filters_cover(strong.filters, weak.filters, weak.tests)
        and all(condition in weak.unless for condition in strong.unless)
        and all(
            any(condition_covers(wide, narrow, table) for wide in strong.when or [{}])
            for narrow in weak.when or [{}]
        )
    )
