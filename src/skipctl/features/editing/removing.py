"""`remove`: delete issues, all of them or none."""

from collections.abc import Sequence

from skipctl.database.choice import find_issue
from skipctl.database.loading import Database
from skipctl.edit.changes import Changes
from skipctl.features.editing.request import Plan
from skipctl.model.links import tickets_of
from skipctl.rules.relations import Coverers
from skipctl.support.errors import InvalidInputError, SkipctlError


def plan_removal(database: Database, names: Sequence[str]) -> Plan:
    issues, problems = {}, []
    for name in names:
        try:
            issue = find_issue(database.issues, name)
            issues[issue.id] = issue
        except SkipctlError as problem:
            problems.append(problem)
    if problems:
        raise InvalidInputError([*problems, SkipctlError("nothing was removed")])
    plan = Plan(Changes(database), list(issues))
    for name in issues:
        plan.changes.delete(database.documents[name])
    left = plan.changes.result()
    coverers = Coverers(left.ruleset)
    linked = set(tickets_of(link for issue in left.issues for link in issue.links))
    for name, issue in issues.items():
        texts = (text for rule in issue.rules for text in rule.tests)
        if others := sorted({rule.issue.id for text in texts for rule in coverers.of(text)}):
            plan.notes.append(f"tests of {name} are also listed by {', '.join(others)}")
        for ticket in tickets_of(issue.links):
            if ticket not in linked:
                linked.add(ticket)
                plan.notes.append(
                    f"no other issue links to {ticket.label}; close it if it is fixed"
                )
    return plan
