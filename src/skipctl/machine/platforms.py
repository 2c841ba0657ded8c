"""Platform words. They form a tree: backend, family, group, platform, PCI id."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from skipctl.machine.hardware import AMBIGUOUS, GROUPS, OTHER_ALIASES, PLATFORMS, Platform
from skipctl.support.errors import unknown_word

CPU = "cpu"
UNKNOWN_GPU = "unknown"
BACKENDS = ("xpu", "cuda", "rocm")

_PCI_ID = re.compile(r"(?:0x|8086:)([0-9a-f]{3,4})")
_ARCHITECTURE = re.compile(r"(sm[1-9][0-9]{1,2})[af]?|(gfx[1-9][0-9]{1,2}[0-9a-f])")
_BRAND_WORDS = re.compile(
    r"^(?:intel|nvidia|amd)?(?:instinct|tesla|geforce|datacentergpu)?(?:arc)?(?:pro)?"
    r"(.+?)(?:graphics|gpu)?$"
)


class UndeclaredWordError(ValueError):
    """A platform or tag that is neither built in nor declared in the configuration."""


def squash(word: str) -> str:
    """Drop what spellings of one name differ in: case, trademark signs and separators."""
    return re.sub(r"\((?:r|tm)\)|[^a-z0-9]", "", word.lower())


def parse_pci_id(word: str) -> str | None:
    found = _PCI_ID.fullmatch(word.strip().lower())
    return f"0x{int(found[1], 16):04x}" if found else None


class PlatformTable:
    """The built-in platforms, with those that a configuration adds."""

    def __init__(self, configured: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self.platforms = {platform.name: platform for platform in PLATFORMS}
        for name, entry in (configured or {}).items():
            self._configure(name, entry)
        self.backends = {*BACKENDS, *(platform.backend for platform in self.platforms.values())}
        self._parents: dict[str, str] = {}
        self._aliases = dict(OTHER_ALIASES)
        # Configured platforms go last, so that they win a PCI id or alias from a built-in one.
        for platform in sorted(self.platforms.values(), key=lambda p: p.name in (configured or ())):
            self._add_to_tree(platform)
        for group, members in GROUPS.items():
            self._parents[group] = self._parents[members[0]]
            self._parents.update(dict.fromkeys(members, group))
        names = {word for word in self._parents if not word.startswith("0x")}
        self.words = {**self._aliases, **{word: word for word in (*names, *self.backends, CPU)}}
        self._by_spelling = {squash(word): name for word, name in self.words.items()}

    def _configure(self, name: str, entry: Mapping[str, Any]) -> None:
        base = self.platforms.get(name) or Platform(name, "xpu", fp64=None)
        pci_ids = [pci_id[2:] for pci_id in entry.get("pci_ids", ())]
        self.platforms[name] = base._replace(
            backend=entry.get("backend") or base.backend,
            family=entry.get("family") or base.family,
            fp64=base.fp64 if entry.get("fp64") is None else entry["fp64"],
            aliases=" ".join([base.aliases, *map(squash, entry.get("aliases", ()))]),
            pci_ids=" ".join([base.pci_ids, *pci_ids]),
        )

    def _add_to_tree(self, platform: Platform) -> None:
        words = filter(None, (platform.name, platform.family, platform.backend))
        for child, parent in pairwise(words):
            if child not in self.lineage(parent):  # a configuration must not make a cycle
                self._parents[child] = parent
        self._parents.update({f"0x{digits}": platform.name for digits in platform.pci_ids.split()})
        self._aliases.update(dict.fromkeys(platform.aliases.split(), platform.name))

    def lookup(self, word: str) -> str | None:
        """Return the canonical word for any spelling, alias or product name."""
        if pci_id := parse_pci_id(word):
            return pci_id
        spelling = squash(word)
        if spelling in self._by_spelling:
            return self._by_spelling[spelling]
        if architecture := _ARCHITECTURE.fullmatch(spelling):
            return architecture[1] or architecture[2]
        model = _BRAND_WORDS.match(spelling)
        return self._by_spelling.get(model[1]) if model else None

    def canonical(self, word: str) -> str:
        if name := self.lookup(word):
            return name
        for vague, candidates in AMBIGUOUS.items():
            if squash(word).removeprefix("intel").removesuffix("graphics") == squash(vague):
                raise ValueError(f"platform {word!r} is ambiguous; write {candidates}")
        hint = unknown_word("platform", word, self.words)
        raise UndeclaredWordError(f"{hint} (other hardware goes under `platforms` in skipctl.yaml)")

    def lineage(self, word: str) -> tuple[str, ...]:
        """Return a canonical word, then each wider word that includes it."""
        parent = self._parents.get(word)
        if parent is None and _ARCHITECTURE.fullmatch(word):
            parent = "cuda" if word.startswith("sm") else "rocm"
        return (word,) if parent is None else (word, *self.lineage(parent))

    def members(self, word: str) -> list[str]:
        """Return the platforms that a family or group stands for; any other word is itself."""
        below = [name for name in self.platforms if word in self.lineage(name)]
        return below if below and word not in self.backends else [word]

    def by_pci_id(self, pci_id: str) -> str | None:
        return self._parents.get(pci_id) if pci_id.startswith("0x") else None

    def by_ip_version(self, ip_version: str) -> str | None:
        """Return the narrowest word for an IP version: a family where platforms share it."""
        lineages = [
            self.lineage(platform.name)
            for platform in self.platforms.values()
            if ip_version in platform.ip_versions.split()
        ]
        if not lineages:
            return None
        return next(word for word in lineages[0] if all(word in other for other in lineages))

    def native_fp64(self, word: str) -> bool | None:
        if word == CPU or self.lineage(word)[-1] in ("cuda", "rocm"):
            return True
        answers = {p.fp64 for p in self.platforms.values() if word in self.lineage(p.name)}
        return answers.pop() if len(answers) == 1 else None
