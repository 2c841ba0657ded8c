"""The properties that the plugin adds to JUnit XML, whose own names are dotted beyond repair."""

from __future__ import annotations

import json

from skipctl.model.nodeid import NodeId, Parts
from skipctl.rules.matcher import Decision

ID = "skipctl_id"
ISSUES = "skipctl_issues"
ACTION = "skipctl_action"
ARGUMENTS = "skipctl_arguments"


def junit_properties(
    test: NodeId, decision: Decision | None, base: Parts
) -> list[tuple[str, object]]:
    properties: list[tuple[str, object]] = [(ID, test.text(base))]
    if decision:
        properties += [(ISSUES, ",".join(decision.issue_ids)), (ACTION, decision.action)]
    if test.arguments and decision and any(rule.params or rule.dtypes for rule in decision.rules):
        properties.append((ARGUMENTS, json.dumps(test.arguments().to_json())))
    return properties
