"""Intel GPUs in Windows' device list, which also holds the driver package's version."""

from __future__ import annotations

import contextlib
import importlib
import re
from typing import Any

from skipctl.machine.gpu import Gpu

_DISPLAY_CLASS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
_RUNNING_ADAPTERS = r"HARDWARE\DEVICEMAP\VIDEO"
_INTEL_DEVICE = re.compile(r"ven_8086&dev_([0-9a-f]{4})", re.IGNORECASE)


def listed_gpus() -> list[Gpu]:
    registry = importlib.import_module("winreg")
    adapters = [_values(registry, rf"{_DISPLAY_CLASS}\{index:04d}") for index in range(32)]
    # A removed card leaves its key behind. The device map is rebuilt at each boot.
    running = {
        str(_values(registry, key[len("\\Registry\\Machine\\") :]).get("MatchingDeviceId")).lower()
        for key in _values(registry, _RUNNING_ADAPTERS).values()
        if isinstance(key, str) and key.lower().startswith("\\registry\\machine\\")
    } - {"none"}
    gpus = []
    for adapter in adapters:
        hardware_id = str(adapter.get("MatchingDeviceId", ""))
        found = _INTEL_DEVICE.search(hardware_id)
        if not found:
            continue
        version = adapter.get("DriverVersion")
        is_stale = running and hardware_id.lower() not in running
        gpus.append(
            Gpu(
                backend="xpu",
                name=str(adapter.get("DriverDesc", "")),
                pci_id=f"0x{found[1].lower()}",
                driver={"windows": str(version)} if version else {},
                source="Windows' device list",
                hidden_by="Windows, which is not running it" if is_stale else None,
            )
        )
    return gpus


def _values(registry: Any, path: str) -> dict[str, Any]:
    values = {}
    with contextlib.suppress(OSError), registry.OpenKey(registry.HKEY_LOCAL_MACHINE, path) as key:
        for index in range(registry.QueryInfoKey(key)[1]):
            name, value, _ = registry.EnumValue(key, index)
            values[name] = value
    return values
