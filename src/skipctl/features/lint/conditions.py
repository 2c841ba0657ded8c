"""Conditions that no machine can meet."""

from __future__ import annotations

import itertools
import re

from skipctl.machine import drivers, packages
from skipctl.machine.facts import SYSTEMS, Machine
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.conditions import Condition, holds
from skipctl.rules.relations import condition_covers
from skipctl.rules.rules import Rule


def _is_empty_driver_range(scale: str, text: str) -> bool:
    """If any version fits, one at a bound or next to it does."""
    bounds = drivers.parse_range(scale, text)
    samples = [
        (*version[:-1], version[-1] + step, 0, 0, 0) for _, version in bounds for step in (-1, 0, 1)
    ]
    return not any(all(drivers.satisfies(sample, *bound) for bound in bounds) for sample in samples)


def _is_empty_package_range(text: str) -> bool:
    versions = [bound.version.removesuffix(".*") for bound in packages.parse_range(text)]
    if not all(re.fullmatch(r"[\d.]+", version) for version in versions):
        return False
    samples = [
        "0",
        "99999",
        *versions,
        *(f"{version}.0.0.1" for version in versions),
        *(f"{version}.99999" for version in versions),
    ]
    return not any(packages.in_range(sample, text) for sample in samples)


def why_impossible(condition: Condition, table: PlatformTable) -> str | None:
    ranges = [
        (scale, text) for scale, texts in condition.get("driver", {}).items() for text in texts
    ]
    if ranges and all(_is_empty_driver_range(*entry) for entry in ranges):
        return "no driver version is in this range"
    for name, texts in condition.get("packages", {}).items():
        if all(map(_is_empty_package_range, texts)):
            return f"no version of {name} is in this range"
    hardware = {
        key: condition[key] for key in ("platform", "os", "fp64", "driver") if key in condition
    }
    if "fp64" not in hardware and "driver" not in hardware:
        return None
    for platform, system in itertools.product(
        condition.get("platform", [None]), condition.get("os", SYSTEMS)
    ):
        if (
            holds(hardware, Machine.from_json({"platform": platform, "os": system}, table))
            is not False
        ):
            return None
    return f"no machine has this {' with this '.join(hardware)}"


def is_undone(rule: Rule, table: PlatformTable) -> bool:
    whole = [c for c in rule.unless if "tests" not in c or set(rule.tests) <= set(c["tests"])]
    return all(any(condition_covers(c, when, table) for c in whole) for when in rule.when or [{}])
