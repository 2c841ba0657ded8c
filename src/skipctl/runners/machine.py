"""The machine on which tests are about to run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from skipctl.database.choice import MachineChoice
from skipctl.database.compiled import Catalog
from skipctl.machine import drivers
from skipctl.machine.facts import Machine
from skipctl.machine.platforms import CPU, UNKNOWN_GPU
from skipctl.machine.probes.runner import ProbeError
from skipctl.machine.resolve import apply_overrides, detect_device, with_host_facts
from skipctl.machine.visibility import pin_device
from skipctl.support.errors import SkipctlError

_ALWAYS_RECORDED = ("python", "torch", "triton", "triton-xpu", "pytorch-triton-xpu")


def verifying_machine(
    catalog: Catalog, choice: MachineChoice, extra_env: Mapping[str, str], devices: Sequence[int]
) -> tuple[Machine, bool]:
    """Return the machine, and whether a GPU was really detected. A false label is refused."""
    overrides = choice.as_overrides(catalog)
    target_env = catalog.target(choice.target).env if choice.target else {}
    environ = {**os.environ, **extra_env, **target_env}
    asked = catalog.required_facts()
    asked.packages.update(
        _ALWAYS_RECORDED, *(target.packages for target in catalog.targets.values())
    )
    asked.env.update(*(target.env for target in catalog.targets.values()))
    try:
        device = detect_device(catalog.table, overrides.device, environ)
        if devices and device.platform != CPU:  # the children's GPU, which may be of another kind
            pinned = {**environ, **pin_device(device.backend, devices[0], environ)}
            device = detect_device(catalog.table, device.backend, pinned)
    except ProbeError:
        if not overrides.platform:
            raise
        device = Machine(catalog.table)
    detected = with_host_facts(device, asked, environ)
    claimed = apply_overrides(detected, overrides, catalog.tags)
    if detected.platform in (None, CPU):
        return claimed, False
    if contradiction := _contradiction(detected, claimed):
        raise SkipctlError(
            f"{contradiction} contradicts this machine ({detected.describe()}), and evidence must "
            "say where it was made; drop the override, or choose another GPU with --device"
        )
    if detected.is_platform(claimed.lineage[0]):  # detection knows at least as much
        claimed = apply_overrides(detected, replace(overrides, platform=None), catalog.tags)
    return replace(claimed, driver={**claimed.driver, **detected.driver}), True


def _contradiction(detected: Machine, claimed: Machine) -> str | None:
    is_new_card = detected.platform == UNKNOWN_GPU and claimed.backend == detected.backend
    if detected.is_platform(claimed.lineage[0]) is False and not is_new_card:
        return f"the platform {claimed.lineage[0]}"
    if claimed.os != detected.os:
        return f"the system {claimed.os}"
    for scale, version in claimed.driver.items():
        real = detected.driver.get(scale)
        differs = (
            real not in (None, version) and drivers.in_range(scale, str(real), version) is False
        )
        if differs or detected.can_have_driver(scale) is False:
            return f"the driver {version}"
    return None
