import itertools
from collections import Counter
from pathlib import Path
from typing import Any

import click

from skipctl.cli import options
from skipctl.cli.output import print_json, say, warn
from skipctl.database.compiled import Catalog
from skipctl.database.inventory import named_tests, read_inventory
from skipctl.model.nodeid import NodeId
from skipctl.rules.explanation import Reason, lookalikes, reasons
from skipctl.rules.matcher import Decision, Matcher
from skipctl.support.errors import display_path
from skipctl.support.text import count

_LOOKALIKES_SHOWN = 5
_TESTS_WITH_LOOKALIKES = 50


@click.command("explain")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.database_option
@options.inventory_option
@options.machine_options
@options.format_option()
def command(
    ids: tuple[str, ...],
    databases: options.Databases,
    inventory: Path | None,
    choice: options.MachineChoice,
    output_format: str,
) -> None:
    """Show the decision for each test and why, near misses too.

    \b
    Examples:
      skipctl explain "test/test_ops.py::TestOps::test_add_xpu_float16" --platform dg2
      skipctl explain --inventory tests.txt --target pvc-lts --format json
    """
    if not ids and not inventory:
        raise click.UsageError("give test ids, or --inventory FILE")
    catalog = databases.catalog()
    matcher = catalog.matcher(choice.resolve(catalog))
    listed = read_inventory(inventory, catalog.base) if inventory else {}
    tests = named_tests(ids, listed, catalog.base) if ids else listed
    with_lookalikes = 0 < len(ids) <= _TESTS_WITH_LOOKALIKES
    entries = []
    doubts: dict[str, None] = {}
    if output_format == "text":
        say(f"Machine: {matcher.machine.describe()}")
    for text, test in tests.items():
        decision, found = _explain(catalog, matcher, test, with_lookalikes=with_lookalikes)
        entries.append(_entry(text, decision, found))
        doubts.update(dict.fromkeys(matcher.warnings(decision.rules if decision else ())))
        if output_format == "text" and (ids or decision):
            _print(text, decision, found)
    warn([*matcher.machine.warnings, *doubts])
    if output_format == "json":
        print_json({"machine": matcher.machine.to_json(), "tests": entries})
    elif not ids:
        actions = Counter(entry["action"] or "untouched" for entry in entries)
        say(
            f"{count(len(entries), 'test')}: " + ", ".join(f"{n:,} {a}" for a, n in actions.items())
        )


def _explain(
    catalog: Catalog, matcher: Matcher, test: NodeId, *, with_lookalikes: bool
) -> tuple[Decision | None, list[Reason]]:
    found = reasons(catalog.rulesets, matcher, test)
    decision = matcher.decide(test) if found else None
    if with_lookalikes and decision is None:
        found += itertools.islice(lookalikes(catalog.rules, test), _LOOKALIKES_SHOWN)
    return decision, found


def _entry(text: str, decision: Decision | None, found: list[Reason]) -> dict[str, Any]:
    entry = {
        "id": text,
        "action": decision.action if decision else None,
        "issues": decision.issue_ids if decision else [],
        "env": decision.env if decision else {},
        "rules": [
            {
                "issue": rule.issue.id,
                "rule": rule.index,
                "selector": selector,
                "applies": applies,
                "why": why,
            }
            for rule, selector, applies, why in found
        ],
    }
    return {**entry, "conflict": decision.conflict} if decision and decision.conflict else entry


def _print(text: str, decision: Decision | None, found: list[Reason]) -> None:
    say(f"{text}: {decision.action if decision else 'runs as usual'}", bold=True)
    for rule, selector, applies, why in sorted(found, key=lambda reason: not reason.applies):
        say(
            f"  {rule.action if applies else 'near miss'}: {rule.issue.label}",
            None if applies else "yellow",
        )
        say(f"    {display_path(rule.issue.file)}:{rule.line}: {selector}; {why}")
        for signature in rule.error if applies else ():
            say(f"    error: {signature}")
    for name, value in decision.env.items() if decision else ():
        say(f"  env: {name}={value}")
    if decision and decision.conflict:
        say(f"  error: {decision.conflict}", "red")
