"""Whether two runs were made on one machine, so that the newer one can replace the older."""

import json
import re
from collections.abc import Collection, Mapping

from skipctl.machine import drivers
from skipctl.machine.facts import FACTS, Machine
from skipctl.results.evidence import Evidence
from skipctl.runners.context import without_selection

_HOST_FACTS = [key for key, fact in FACTS.items() if fact.role == "identity" and not fact.needs_gpu]
_PACKAGES_NAMED = 3
_OUTPUT_OPTION = re.compile(r"-[qvsx]+|-r\w+|--(quiet|verbose|(tb|color|durations|junit-?xml)=.*)")


def options_of(evidence: Evidence) -> frozenset[str]:
    """Return the pytest arguments that may change what exists or passes."""
    arguments = without_selection(evidence.pytest_arguments or ())
    return frozenset(word for word in arguments if not _OUTPUT_OPTION.fullmatch(word))


def identity_of(evidence: Evidence, machine: Machine) -> object:
    """It outlasts a driver update, and on a named machine a package update too."""
    name = evidence.machine.name
    packages = frozenset(() if name else (p for p in machine.packages.items() if p[1]))
    host = json.dumps([getattr(evidence.machine, key) for key in _HOST_FACTS], sort_keys=True)
    return name, machine.lineage, host, packages, options_of(evidence)


def difference(newer: Evidence, older: Evidence, named_packages: Collection[str]) -> str | None:
    """Say what tells the older run's machine from the newer's, if anything does."""
    ours, theirs = newer.machine, older.machine
    if ours.name != theirs.name:
        return "another --machine-name"
    if facts := [key for key in _HOST_FACTS if getattr(ours, key) != getattr(theirs, key)]:
        return f"another value of {facts[0]}"
    is_other_gpu = (ours.platform, ours.pci_id) != (theirs.platform, theirs.pci_id)
    if is_other_gpu and False not in (newer.gpu_found, older.gpu_found):
        return "another GPU"
    if not options_of(older) <= options_of(newer):
        return "other pytest arguments"
    if ours.name:
        return None
    if packages := [p for p in newer.differing_packages(older) if p not in named_packages]:
        versions = [f"{p} {theirs.packages.get(p) or 'absent'}" for p in packages[:_PACKAGES_NAMED]]
        return f"other packages ({', '.join(versions)})"
    if version := newer_driver(ours.driver, theirs.driver):
        return f"a newer driver ({version})"
    return None


def newer_driver(later: Mapping[str, str], earlier: Mapping[str, str]) -> str | None:
    """Drivers are updated, so a later run on an older one points to a second machine."""
    for scale, version in earlier.items():
        is_comparable = scale in later and drivers.is_version(scale, version)
        if is_comparable and drivers.in_range(scale, later[scale], f"<{version}"):
            return version
    return None


def is_same_setup(one: Evidence, other: Evidence) -> bool:
    """Whether nothing that was recorded can explain two different outcomes on one machine."""
    return (
        one.commit is not None
        and (one.commit, one.uncommitted) == (other.commit, other.uncommitted)
        and (one.gpu_found, one.machine.driver) == (other.gpu_found, other.machine.driver)
        and options_of(one) == options_of(other)
        and not one.differing_packages(other)
    )
