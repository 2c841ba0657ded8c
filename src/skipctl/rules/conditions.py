"""`when` and `unless`: true, false or unknown on a machine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from skipctl.machine import drivers, packages
from skipctl.machine.facts import Machine
from skipctl.machine.resolve import RequiredFacts
from skipctl.model.logic import Truth, all_of, any_of

# One validated mapping, in plain JSON types and with canonical words. `platform`, `os`, `tags`
# and `tests` hold lists; `driver`, `packages` and `env` map a name to a list; `fp64` is a bool.
Condition = Mapping[str, Any]


def _driver_holds(scale: str, ranges: list[str], machine: Machine) -> Truth:
    if scale not in machine.driver:
        return False if machine.can_have_driver(scale) is False else None
    return any_of(drivers.in_range(scale, machine.driver[scale], text) for text in ranges)


def _package_holds(name: str, ranges: list[str], machine: Machine) -> Truth:
    if name not in machine.packages:
        return None
    version = machine.packages[name]
    return version is not None and any_of(packages.in_range(version, text) for text in ranges)


def key_holds(key: str, value: Any, machine: Machine) -> Truth:
    if key == "platform":
        return any_of(map(machine.is_platform, value))
    if key == "os":
        return None if machine.os is None else machine.os in value
    if key == "driver":
        return any_of(_driver_holds(scale, ranges, machine) for scale, ranges in value.items())
    if key == "packages":
        return all_of(_package_holds(name, ranges, machine) for name, ranges in value.items())
    if key == "fp64":
        return None if machine.fp64 is None else bool(machine.fp64 == value)
    if key == "tags":
        return not machine.tags.isdisjoint(value)
    if key == "env":
        return all(machine.env.get(name) in values for name, values in value.items())
    return True  # `tests` is about the test, not the machine


def holds(condition: Condition, machine: Machine) -> Truth:
    return all_of(key_holds(key, value, machine) for key, value in condition.items())


def unknown_keys(conditions: Iterable[Condition], machine: Machine) -> Iterator[str]:
    for condition in conditions:
        if holds(condition, machine) is None:
            yield from (key for key in condition if key_holds(key, condition[key], machine) is None)


def required_facts(conditions: Iterable[Condition]) -> RequiredFacts:
    asked = RequiredFacts()
    for condition in conditions:
        asked.driver |= "driver" in condition
        asked.device |= asked.driver or "platform" in condition or "fp64" in condition
        asked.packages.update(condition.get("packages", ()))
        asked.env.update(condition.get("env", ()))
    return asked


def describe(condition: Condition) -> str:
    parts = []
    for key, value in condition.items():
        if isinstance(value, dict):
            parts += [f"{key} {name} {' or '.join(values)}" for name, values in value.items()]
        elif key == "fp64":
            parts.append("native fp64" if value else "no native fp64")
        elif key != "tests":
            parts.append(f"{key} {' or '.join(value)}")
    return ", ".join(parts) or "every machine"
