"""Which of the configured targets a machine is."""

from collections.abc import Mapping

from skipctl.machine.facts import Machine


def only_satisfied(machine: Machine, targets: Mapping[str, Machine]) -> str | None:
    names = [name for name, target in targets.items() if machine.satisfies(target)]
    return names[0] if len(names) == 1 else None
