"""How `edit` and `remove` end."""

from skipctl.cli.output import inform, print_diff, print_json
from skipctl.features.editing.request import Plan


def finish(plan: Plan, verb: str, output_format: str, *, dry_run: bool) -> None:
    is_applied = bool(plan.changes) and not dry_run
    if is_applied:
        plan.changes.apply()
    names, next_step = ", ".join(plan.issues), plan.next_step
    summary = f"{verb} {names}."
    if not plan.changes:
        summary = f"Nothing to change in {names}."
    elif dry_run:
        summary, next_step = "Nothing was written.", "To write this, leave out --dry-run."
    if output_format == "json":
        print_json(
            {
                "issues": plan.issues,
                "changed": bool(plan.changes),
                "applied": is_applied,
                "diff": plan.changes.diff(),
                "notes": plan.notes,
                "next": next_step,
            }
        )
        return
    print_diff(plan.changes.diff())
    for note in plan.notes:
        inform(note)
    inform(f"{summary} {next_step}")
