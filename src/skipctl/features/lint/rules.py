"""Checks of rules that need nothing but the database."""

import json
from collections.abc import Iterator

from skipctl.database.loading import Database
from skipctl.features.lint.conditions import is_undone, why_impossible
from skipctl.features.lint.findings import Finding, finding_at
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.relations import Coverers, condition_covers, filters_cover
from skipctl.rules.rules import Rule


def rule_finding(
    database: Database,
    rule: Rule,
    code: str,
    message: str,
    *steps: str | int,
    subject: str = "",
    replacement: str | None = None,
) -> Finding:
    document = database.documents[rule.issue.id]
    return finding_at(
        code,
        document,
        document.root.find("rules", rule.index, *steps),
        message,
        subject,
        replacement,
    )


def check_rules(database: Database) -> Iterator[Finding]:
    table = database.vocabulary.table
    targets = database.catalog.targets.values()
    coverers = Coverers(database.ruleset)
    listed: dict[tuple[str, str], Rule] = {}
    for rule in database.ruleset.rules:
        if rule.action in ("xfail", "flaky") and not rule.error:
            yield rule_finding(
                database,
                rule,
                "no-signature",
                f"this {rule.action} rule accepts any failure",
                "action",
            )
        impossible = list(_impossible(database, rule))
        yield from impossible
        if targets and not impossible and not any(map(rule.covers, targets)):
            yield rule_finding(
                database,
                rule,
                "no-target",
                "the rule applies on no configured target",
                "when",
                subject=json.dumps(rule.when),
            )
        duplicates = list(_duplicates(database, rule, listed))
        yield from duplicates
        other = None if len(duplicates) == len(rule.tests) else _shadowing(rule, coverers, table)
        if other:
            message = (
                f"the {other.action} rule of {other.issue.id}, line {other.line}, covers all "
                f"of this rule"
            )
            yield rule_finding(database, rule, "shadowed-rule", message, subject=min(rule.tests))


def _impossible(database: Database, rule: Rule) -> Iterator[Finding]:
    table = database.vocabulary.table
    for key in ("when", "unless"):
        for index, condition in enumerate(getattr(rule, key)):
            if reason := why_impossible(condition, table):
                yield rule_finding(
                    database, rule, "impossible-condition", reason, key, index, subject=reason
                )
    if rule.unless and is_undone(rule, table):
        yield rule_finding(
            database,
            rule,
            "impossible-condition",
            "`unless` exempts all that the rule covers",
            "unless",
        )


def _duplicates(
    database: Database, rule: Rule, listed: dict[tuple[str, str], Rule]
) -> Iterator[Finding]:
    effect = rule.effect
    for index, text in enumerate(rule.tests):
        first = listed.get((effect, text))
        listed.setdefault((effect, text), rule)
        if first:
            place = (
                "this rule"
                if first is rule
                else f"{first.issue.id}, in the rule on line {first.line}"
            )
            # Across rules, which ticket a test belongs to is for a person to say.
            fix = "" if first is rule else None
            yield rule_finding(
                database,
                rule,
                "duplicate-selector",
                f"{text} is already in {place}",
                "tests",
                index,
                subject=text,
                replacement=fix,
            )


def _shadowing(rule: Rule, coverers: Coverers, table: PlatformTable) -> Rule | None:
    candidates = [
        other
        for other in coverers.of(rule.tests[0])
        if other is not rule and _outdoes(other, rule, table)
    ]
    for text in rule.tests[1:] if candidates else ():
        covering = coverers.of(text)
        candidates = [other for other in candidates if other in covering]
    # Of two equal rules, the later is reported as a duplicate.
    return next(
        (
            other
            for other in candidates
            if (other.effect, set(other.tests)) != (rule.effect, set(rule.tests))
        ),
        None,
    )


def _outdoes(strong: Rule, weak: Rule, table: PlatformTable) -> bool:
    accepts_as_much = not strong.error or (
        bool(weak.error) and set(weak.error) <= set(strong.error)
    )
    same_effect = (strong.action, weak.action) == ("flaky", "xfail") or (
        strong.action,
        strong.env,
    ) == (weak.action, weak.env)
    return (
        (strong.action == "skip" or (same_effect and accepts_as_much))
        and filters_cover(strong.filters, weak.filters, weak.tests)
        and all(condition in weak.unless for condition in strong.unless)
        and all(
            any(condition_covers(wide, narrow, table) for wide in strong.when or [{}])
            for narrow in weak.when or [{}]
        )
    )
