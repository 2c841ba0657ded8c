"""The variables that hide GPUs, for the sources that do not obey them by themselves."""

from collections.abc import Mapping, Sequence

from skipctl.machine import oneapi
from skipctl.machine.gpu import Gpu

_MASKS = {"xpu": oneapi.MASK, "cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}


def _keep(gpus: list[Gpu], indices: list[int], variable: str) -> list[Gpu]:
    """Put the GPUs at `indices` of the visible ones first, and mark the others as hidden."""
    visible = [gpu for gpu in gpus if not gpu.hidden_by]
    kept = [visible[index] for index in dict.fromkeys(indices) if index < len(visible)]
    rest = [gpu for gpu in gpus if not any(gpu is other for other in kept)]
    for gpu in rest:
        gpu.hidden_by = gpu.hidden_by or variable
    return kept + rest


def _apply_list(gpus: list[Gpu], variable: str, environ: Mapping[str, str]) -> list[Gpu]:
    """Apply a list of indices or UUIDs. As in CUDA, it ends at its first invalid entry."""
    if variable not in environ:
        return gpus
    names = [gpu.name for gpu in gpus if not gpu.hidden_by]
    indices = []
    for entry in (entry.strip() for entry in environ[variable].split(",")):
        if entry.startswith(("GPU-", "MIG-")):
            indices.append(names.index(entry) if entry in names else 0)
        elif entry.isdecimal() and int(entry) < len(names):
            indices.append(int(entry))
        else:
            break
    return _keep(gpus, indices, variable)


def mask_listed(gpus: list[Gpu], backend: str, environ: Mapping[str, str]) -> list[Gpu]:
    """Apply a backend's masks to GPUs that the operating system listed."""
    variable = _MASKS[backend]
    if backend == "xpu":
        devices, indices = oneapi.devices_of(gpus, environ)
        return devices if indices is None else _keep(devices, indices, variable)
    if backend == "rocm":
        gpus = _apply_list(gpus, "ROCR_VISIBLE_DEVICES", environ)
        variable = variable if variable in environ else _MASKS["cuda"]
    return _apply_list(gpus, variable, environ)


def apply_oneapi_selector(gpus: list[Gpu], environ: Mapping[str, str]) -> list[Gpu] | None:
    """Apply ONEAPI_DEVICE_SELECTOR. None: its form is one that only the SYCL runtime can read."""
    if not environ.get(oneapi.SELECTOR, "").strip():
        return gpus
    indices = oneapi.selected(len(gpus), environ)
    return None if indices is None else _keep(gpus, indices, oneapi.SELECTOR)


def pin_devices(
    backend: str | None, indices: Sequence[int], environ: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables that leave a process only these of the GPUs visible now."""
    pinned = {}
    for name in [backend] if backend in _MASKS else _MASKS:
        if name == "xpu":
            pinned.update(oneapi.pin(indices, environ))
            continue
        variable = _MASKS[name]
        inherited = environ.get(variable, "")
        if backend == "rocm" and variable not in environ:
            inherited = environ.get(_MASKS["cuda"], "")
        if entries := [entry.strip() for entry in inherited.split(",") if entry.strip()]:
            pinned[variable] = oneapi.pick(entries, indices, variable)
        else:
            pinned[variable] = ",".join(map(str, indices))
    return pinned
