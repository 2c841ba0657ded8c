"""The facts that rules can ask about."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skipctl.machine.drivers import SCALES
from skipctl.machine.platforms import UNKNOWN_GPU, PlatformTable, parse_pci_id
from skipctl.model.logic import Truth, all_of
from skipctl.support.errors import unknown_word

SYSTEMS = ("linux", "windows", "macos")
_SYSTEM_ALIASES = {"win": "windows", "win32": "windows", "darwin": "macos", "mac": "macos"}


def canonical_os(word: str) -> str:
    system = word.strip().lower()
    system = _SYSTEM_ALIASES.get(system, system)
    if system not in SYSTEMS:
        raise ValueError(unknown_word("system", word, SYSTEMS))
    return system


def platform_facts(word: str, table: PlatformTable) -> dict[str, Any]:
    """Return the fields of a `Machine` that follow from a canonical platform word."""
    pci_id = parse_pci_id(word)
    platform = (table.by_pci_id(pci_id) or UNKNOWN_GPU) if pci_id else word
    return {
        "platform": platform,
        "pci_id": pci_id,
        "backend": "xpu" if platform == UNKNOWN_GPU else table.lineage(platform)[-1],
        "fp64": table.native_fp64(platform),
    }


@dataclass(eq=False)
class Machine:
    """None, or an absent scale or package, is unknown. A package of None is not installed."""

    table: PlatformTable = field(repr=False)
    platform: str | None = None
    backend: str | None = None
    pci_id: str | None = None
    os: str | None = None
    driver: Mapping[str, str] = field(default_factory=dict)
    fp64: bool | None = None
    packages: Mapping[str, str | None] = field(default_factory=dict)
    tags: frozenset[str] = frozenset()
    env: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    gpu_problem: str | None = None
    """Why the runtime cannot open the GPU."""

    @cached_property
    def lineage(self) -> tuple[str, ...]:
        """Every platform word that is true of this machine, the narrowest first."""
        if self.platform is None:
            return ()
        words = (self.pci_id, *self.table.lineage(self.platform), self.backend)
        return tuple(dict.fromkeys(filter(None, words)))

    def is_platform(self, word: str) -> Truth:
        if self.platform is None:
            return None
        if word in self.lineage:
            return True
        # A `bmg` may or may not be a `0xe20b`; a GPU known only as `xe2` may or may not be `bmg`.
        narrowest = self.platform if not word.startswith("0x") else self.lineage[0]
        return None if narrowest in self.table.lineage(word) else False

    def can_have_driver(self, scale: str) -> Truth:
        on_its_system: Truth = True
        if scale == "windows":
            on_its_system = None if self.os is None else self.os == "windows"
        return all_of((self.is_platform(SCALES.get(scale, scale)), on_its_system))

    def describe(self) -> str:
        platform = self.platform and self.platform + (f" ({self.pci_id})" if self.pci_id else "")
        parts = [
            platform,
            self.os,
            *(f"{scale} driver {version}" for scale, version in self.driver.items()),
            f"tags {' '.join(sorted(self.tags))}" if self.tags else None,
            *(f"{name}={value}" for name, value in sorted(self.env.items())),
        ]
        return ", ".join(filter(None, parts)) or "any machine"

    def to_json(self) -> dict[str, Any]:
        return {
            "platform": self.platform,
            "backend": self.backend,
            "pci_id": self.pci_id,
            "os": self.os,
            "driver": dict(self.driver),
            "fp64": self.fp64,
            "packages": dict(self.packages),
            "tags": sorted(self.tags),
            "env": dict(self.env),
            "sources": dict(self.sources),
        }

    @classmethod
    def from_json(cls, facts: Mapping[str, Any], table: PlatformTable) -> Machine:
        """Read `to_json`'s output, or a configured target."""
        fields = platform_facts(facts["platform"], table) if facts.get("platform") else {}
        for key in ("backend", "pci_id", "os", "driver", "fp64", "packages", "env", "sources"):
            if facts.get(key) is not None:
                fields[key] = facts[key]
        return cls(table, tags=frozenset(facts.get("tags") or ()), **fields)
