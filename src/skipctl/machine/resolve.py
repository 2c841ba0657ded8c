"""Put a machine together from what the user says and what has to be detected."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from skipctl.machine import drivers, packages
from skipctl.machine.facts import Machine, canonical_os, platform_facts
from skipctl.machine.platforms import CPU, PlatformTable
from skipctl.support.errors import SkipctlError, unknown_word

if TYPE_CHECKING:
    from skipctl.machine.detect import Detection

OVERRIDE = "override"


@dataclass(repr=False)
class Overrides:
    """Facts as the user typed them. Each replaces detection of that fact alone."""

    platform: str | None = None
    os: str | None = None
    driver: Sequence[str] = ()
    tags: Sequence[str] = ()
    packages: Sequence[str] = ()
    device: str | None = None

    def with_environment(self, environ: Mapping[str, str]) -> Overrides:
        def given(name: str) -> str | None:
            return environ.get(f"SKIPCTL_{name}", "").strip() or None

        return Overrides(
            platform=self.platform or given("PLATFORM"),
            os=self.os or given("OS"),
            driver=_words(self.driver or [given("DRIVER")]),
            tags=_words(self.tags or [given("TAG"), given("TAGS")]),
            packages=_words(self.packages or [given("PACKAGE")]),
            device=self.device or given("DEVICE"),
        )


def _words(values: Sequence[str | None]) -> list[str]:
    return [word for value in values for word in re.split(r"[,;\s]+", value or "") if word]


@dataclass(eq=False, repr=False)
class RequiredFacts:
    """What the rules ask about. Nothing else is looked up."""

    device: bool = False
    driver: bool = False
    packages: set[str] = field(default_factory=set)
    env: set[str] = field(default_factory=set)


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SkipctlError(str(error)) from None


def apply_overrides(base: Machine, overrides: Overrides, declared_tags: Collection[str]) -> Machine:
    facts: dict[str, Any] = {}
    with _as_usage_error():
        if overrides.platform:
            facts = platform_facts(base.table.canonical(overrides.platform), base.table)
        if overrides.os:
            facts["os"] = canonical_os(overrides.os)
        if overrides.driver:
            backend = facts.get("backend", base.backend)
            given = dict(_driver(text, backend, base.table) for text in overrides.driver)
            facts["driver"] = {**base.driver, **given}
        if overrides.tags:
            facts["tags"] = frozenset(canonical_tag(tag, declared_tags) for tag in overrides.tags)
        if overrides.packages:
            facts["packages"] = {**base.packages, **dict(map(_package, overrides.packages))}
    given_facts = [key for key in facts if key not in ("backend", "pci_id")]
    return replace(base, **facts, sources={**base.sources, **dict.fromkeys(given_facts, OVERRIDE)})


def canonical_tag(word: str, declared: Collection[str]) -> str:
    tag = word.strip().lower()
    if tag not in declared:
        raise ValueError(
            f"{unknown_word('tag', word, declared)} (tags are declared in skipctl.yaml)"
        )
    return tag


def _driver(text: str, backend: str | None, table: PlatformTable) -> tuple[str, str]:
    word, _, version = text.rpartition("=")
    if word:
        scale = drivers.canonical_scale(word, table.backends)
    else:
        scale = drivers.guess_scale(version, backend)
    drivers.parse_version(scale, version)
    return scale, version


def _package(text: str) -> tuple[str, str | None]:
    name, equals, version = text.partition("=")
    if not (name and equals):
        raise ValueError(f"cannot read the package {text!r}; write it like torch=2.6.0")
    version = version.lstrip("=")
    return packages.canonical_name(name), packages.check_version(version) if version else None


def detected_machine(detection: Detection, table: PlatformTable) -> Machine:
    gpu = detection.chosen
    if gpu is None:
        sources = dict.fromkeys(("platform", "fp64"), "no GPU found")
        return Machine(table, sources=sources, **platform_facts(CPU, table))
    basis = ""
    if gpu.pci_id and table.by_pci_id(gpu.pci_id):
        basis = ", by PCI id"
    elif gpu.ip_version and table.by_ip_version(gpu.ip_version):
        basis = f", by IP version {gpu.ip_version}"
    sources = {"platform": gpu.source + basis}
    if gpu.driver:
        sources["driver"] = "NVML" if gpu.source == "libcuda" else gpu.source
    if gpu.fp64 is not None:
        tabled = table.native_fp64(gpu.platform or "") is not None
        sources["fp64"] = "platform table" if tabled else gpu.source
    return Machine(
        table,
        platform=gpu.platform,
        backend=gpu.backend,
        pci_id=gpu.pci_id,
        driver=gpu.driver,
        fp64=gpu.fp64,
        sources=sources,
        warnings=tuple(detection.warnings),
        gpu_problem=gpu.problem,
    )


def detect_device(table: PlatformTable, device: str | None, environ: Mapping[str, str]) -> Machine:
    from skipctl.machine.detect import detect

    return detected_machine(detect(table, environ, device), table)


def _device_facts(
    table: PlatformTable, overrides: Overrides, asked: RequiredFacts, environ: Mapping[str, str]
) -> Machine:
    wants_driver = asked.driver and not overrides.driver
    if not (wants_driver if overrides.platform else asked.device):
        return Machine(table)
    from skipctl.machine.probes.runner import ProbeError

    if not overrides.platform:
        return detect_device(table, overrides.device, environ)
    try:
        return driver_only(detect_device(table, overrides.device, environ), overrides.platform)
    except ProbeError:
        return Machine(table)  # the override is the remedy for this, so the driver stays unknown


def driver_only(found: Machine, platform: str) -> Machine:
    """Keep what detection can add to an overridden platform: a driver of the same backend."""
    with _as_usage_error():
        backend = platform_facts(found.table.canonical(platform), found.table)["backend"]
    if backend != found.backend or not found.driver:
        return Machine(found.table)
    return Machine(found.table, driver=found.driver, sources={"driver": found.sources["driver"]})


def with_host_facts(device: Machine, asked: RequiredFacts, environ: Mapping[str, str]) -> Machine:
    return replace(
        device,
        os={"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux"),
        packages={name: packages.installed_version(name) for name in sorted(asked.packages)},
        env={name: environ[name] for name in sorted(asked.env) if name in environ},
        sources={**device.sources, "os": "Python", "packages": "installed metadata"},
    )


def this_machine(
    table: PlatformTable,
    declared_tags: Collection[str],
    overrides: Overrides,
    asked: RequiredFacts,
    environ: Mapping[str, str],
) -> Machine:
    device = _device_facts(table, overrides, asked, environ)
    return apply_overrides(with_host_facts(device, asked, environ), overrides, declared_tags)
