"""Intel GPUs as PyTorch sees them. Slow, so it is asked only where nothing cheaper answers."""

from __future__ import annotations

import importlib
from typing import Any

from skipctl.machine.gpu import Gpu
from skipctl.machine.probes.level_zero import fp64_is_forced, ip_version_text


def probe() -> list[Gpu]:
    try:
        xpu = importlib.import_module("torch").xpu
        count = xpu.device_count() if xpu.is_available() else 0
        return [_describe(xpu.get_device_properties(index)) for index in range(count)]
    except (ImportError, OSError, AttributeError, RuntimeError):
        return []  # the system's device list is asked next, and reports the GPU as unusable


def _describe(properties: Any) -> Gpu:
    device_id = getattr(properties, "device_id", None)
    architecture = getattr(properties, "architecture", 0)
    is_intel_gpu = architecture >> 56 == 0
    has_fp64 = bool(properties.has_fp64)
    return Gpu(
        backend="xpu",
        name=properties.name,
        pci_id=f"0x{device_id:04x}" if device_id else None,
        ip_version=ip_version_text((architecture >> 8) & 0xFFFFFFFF) if is_intel_gpu else None,
        integrated=bool(getattr(properties, "is_integrated_gpu", False)),
        fp64=None if has_fp64 and fp64_is_forced() else has_fp64,
        driver={"level-zero": properties.driver_version},
        source="torch.xpu",
    )
