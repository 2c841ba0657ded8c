"""The machines that `add`'s rules are for: those of the source, unless flags name others."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from skipctl.database.choice import MachineChoice
from skipctl.database.loading import Database, compile_rule
from skipctl.edit.editor import Data, as_written
from skipctl.features.triage.add_request import Request
from skipctl.machine.drivers import scale_of_range
from skipctl.machine.facts import FACTS, Machine
from skipctl.machine.resolve import Overrides
from skipctl.model.run_record import REDACTED
from skipctl.rules.conditions import Condition, holds
from skipctl.rules.rules import Issue
from skipctl.support.errors import SkipctlError

_SCALED_RANGE = re.compile(r"([a-zA-Z][\w-]*)=(.*)")


@dataclass(eq=False)
class Host:
    """A machine on which tests ran."""

    machine: Machine
    target: str | None = None
    is_recorded: bool = False


@dataclass
class Scope:
    when: list[Data] = field(default_factory=list)
    """Empty for every machine."""
    unless: list[Data] = field(default_factory=list)
    also_passed: bool = False
    """The test passed too, on a machine that no condition tells from the failing one."""

    @property
    def key(self) -> str:
        return json.dumps([self.when, self.unless, self.also_passed], sort_keys=True)


class Scopes:
    def __init__(self, database: Database, request: Request) -> None:
        self._database = database
        self._catalog = database.catalog
        self._target = request.target
        self._flags = _flag_condition(request)
        self._wanted = self._parsed(self._flags)
        self.has_target = bool(request.target)
        self.of_results = cache(self._of_results)

    def recorded(self, text: str, target: str | None) -> Host:
        """Raise ValueError if the machine's JSON is damaged."""
        try:
            facts = json.loads(text)
            known = {key: facts[key] for key in (*FACTS, "backend", "pci_id") if key in facts}
            machine = Machine.from_json(known, self._catalog.table)
            machine.describe()
        except (KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
            raise ValueError(repr(error)) from None
        return Host(machine, target if target in self._catalog.targets else None, True)

    def apply_flags(self, hosts: Sequence[Host]) -> None:
        """A flag that fits some of the recorded machines picks those. Otherwise it corrects all."""
        if self._target:
            target = self._catalog.target(self._target)
            is_among = any(host.target == self._target for host in hosts)
            for host in hosts:
                if not (is_among and host.is_recorded):
                    host.machine, host.target = target, self._target
        for key in ("platform", "os", "tags"):
            if words := self._wanted.get(key):
                truths = [holds({key: words}, host.machine) for host in hosts]
                for host, truth in zip(hosts, truths, strict=True):
                    if not truth and not (host.is_recorded and truth is False and any(truths)):
                        value = words if key == "tags" else words[0]
                        host.machine = host.machine.with_fact(key, value)

    def is_wanted(self, host: Host) -> bool:
        if self._target and host.target != self._target:
            return False
        return holds(self._wanted, host.machine) is not False

    def presumed(self, host: Host) -> Machine:
        """Results without a record are taken to be from this machine, to tell what is known."""
        if host.is_recorded or host.target:
            return host.machine
        machine = host.machine
        given = Overrides(machine.platform_word, machine.os, tags=sorted(machine.tags))
        return MachineChoice(given).resolve(self._catalog)

    def of_report(self, conditions: Sequence[Condition]) -> Scope:
        conditions, unless = conditions or [{}], list[Data]()
        if self._target:
            when, unless = self._of_target(self._target)
            conditions = [{**condition, **when} for condition in conditions]
        return self.under_flags(conditions, unless)

    def _of_results(self, host: Host, passed_on: tuple[Host, ...], also_passed: bool) -> Scope:
        when, unless = self._identity(host.machine), list[Data]()
        if host.target:
            when, unless = self._of_target(host.target)
        for other in passed_on:
            if not self._exclude(when, unless, host.machine, other.machine):
                also_passed = True
        scope = self.under_flags([when], unless)
        scope.also_passed = also_passed
        return scope

    def under_flags(self, conditions: Iterable[Condition], unless: list[Data]) -> Scope:
        merged = [_overlaid(condition, self._flags) for condition in conditions]
        return Scope(joined(merged), unless)

    def _identity(self, machine: Machine) -> Data:
        """Versions are left out: a bug seldom goes with the next update."""
        when = {
            "platform": [machine.platform_word] if machine.platform_word else [],
            "os": [machine.os] if machine.os else [],
            "tags": sorted(machine.tags.intersection(self._catalog.tags)),
        }
        return {key: value for key, value in when.items() if value}

    def _of_target(self, name: str) -> tuple[Data, list[Data]]:
        target = self._catalog.target(name)
        when, unless = self._identity(target), list[Data]()
        if name == self._target:
            for key, fact in FACTS.items():
                if key != "tags" and fact.role != "derived":
                    when.update((key, value) for value in fact.conditions_for(target))
        for other in self._catalog.targets.values():
            self._exclude(when, unless, target, other)
        return when, unless

    def _exclude(self, when: Data, unless: list[Data], own: Machine, other: Machine) -> bool:
        """Narrow the conditions so that they leave `other` alone. False if nothing can."""
        if holds(when, other) is False or any(holds(entry, other) for entry in unless):
            return True
        if narrower := self._difference(own, other):
            when.update(_overlaid(when, narrower))
        elif exception := self._difference(other, own):
            unless.append(exception)
        else:
            return False
        return True

    def _difference(self, own: Machine, other: Machine) -> Data:
        """Return a condition of one fact that holds on `own` and not on `other`, if any does."""
        for key, fact in FACTS.items():
            for whole in fact.conditions_for(own):
                parts = [whole]
                if isinstance(whole, Mapping):
                    parts = [{name: v} for name, v in whole.items() if REDACTED not in v]
                for wanted in parts:
                    is_usable = key != "tags" or self._catalog.tags.issuperset(wanted)
                    if is_usable and fact.holds(wanted, own) and fact.holds(wanted, other) is False:
                        return {key: wanted}
        return {}

    def _parsed(self, condition: Condition) -> Condition:
        if not condition:
            return {}
        rule = {"action": "skip", "tests": "any", "when": as_written(condition)}
        return compile_rule(Issue("", ""), 0, rule, self._database.vocabulary).when[0]


def joined(conditions: Sequence[Data]) -> list[Data]:
    """Return `when` for any of the conditions. Those that differ only in platform become one."""
    if not all(conditions):
        return []
    by_rest: dict[str, Data] = {}
    for condition in conditions:
        rest = {**condition, "platform": "platform" in condition}
        same = by_rest.setdefault(json.dumps(rest, sort_keys=True), dict(condition))
        if "platform" in condition:
            words = [*_listed(same["platform"]), *_listed(condition["platform"])]
            same["platform"] = list(dict.fromkeys(words))
    return list(by_rest.values())


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value)


def _overlaid(condition: Condition, stronger: Condition) -> Data:
    """Packages and variables are replaced name by name, and other facts as a whole."""
    merged = {**condition, **stronger}
    for key in condition.keys() & stronger.keys():
        if FACTS[key].shape == "mapping":
            merged[key] = {**condition[key], **stronger[key]}
    return merged


def _words(flags: Sequence[str]) -> list[str]:
    return [word.strip().lower() for text in flags for word in text.split(",")]


def _by_name(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values


def _driver_ranges(flags: Sequence[str]) -> Any:
    scaled = [_SCALED_RANGE.fullmatch(text) for text in flags]
    if not any(scaled):
        return list(flags)
    try:
        return _by_name(
            (found[1].lower(), found[2]) if found else (scale_of_range(text), text)
            for text, found in zip(flags, scaled, strict=True)
        )
    except ValueError as error:
        raise SkipctlError(f"--driver: {error}") from None


def _flag_condition(request: Request) -> Data:
    when = {
        "platform": _words(request.platform),
        "os": _words(request.system),
        "tags": _words(request.tag),
        "driver": _driver_ranges(request.driver),
        "packages": _by_name(request.package),
    }
    return {key: value for key, value in when.items() if value}
