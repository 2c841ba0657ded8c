"""The variables that hide GPUs, for the sources that do not obey them by themselves."""

import re
from collections.abc import Mapping

from skipctl.machine.gpu import Gpu
from skipctl.support.errors import SkipctlError

_MASKS = {"xpu": "ZE_AFFINITY_MASK", "cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
_SELECTOR = "ONEAPI_DEVICE_SELECTOR"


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
        cards = re.findall(r"(?:^|,)\s*(\d{1,6})", environ.get(variable, ""))
        return _keep(gpus, sorted(map(int, cards)), variable) if cards else gpus
    if backend == "rocm":
        gpus = _apply_list(gpus, "ROCR_VISIBLE_DEVICES", environ)
        variable = variable if variable in environ else _MASKS["cuda"]
    return _apply_list(gpus, variable, environ)


def apply_oneapi_selector(gpus: list[Gpu], environ: Mapping[str, str]) -> list[Gpu] | None:
    """Apply ONEAPI_DEVICE_SELECTOR. None: its form is one that only the SYCL runtime can read."""
    text = environ.get(_SELECTOR, "").strip().lower()
    if not text:
        return gpus
    everything = set(range(len(gpus)))
    accepted: set[int] = set()
    discarded: set[int] = set()
    terms = [term.strip() for term in text.split(";") if term.strip()]
    for term in terms:
        found = re.fullmatch(r"(!?)(\*|\w+):((?:\*|gpu|cpu|fpga|\d{1,6}|,)+)", term)
        if not found:
            return None
        if found[2] in ("*", "level_zero"):
            devices = set(found[3].split(","))
            named = {int(device) for device in devices if device.isdecimal()}
            if devices & {"*", "gpu"}:
                named = everything
            if found[1] == "!":
                discarded |= named
            else:
                accepted |= named
    if all(term.startswith("!") for term in terms):
        accepted = everything
    return _keep(gpus, sorted(accepted - discarded), _SELECTOR)


def pin_device(backend: str | None, index: int, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that leave a process only the `index`th of the GPUs visible now."""
    variables = [_MASKS[backend]] if backend in _MASKS else list(_MASKS.values())
    pinned = {}
    for variable in variables:
        inherited = environ.get(variable, "")
        if backend == "rocm" and variable not in environ:
            inherited = environ.get(_MASKS["cuda"], "")
        entries = [entry.strip() for entry in inherited.split(",") if entry.strip()]
        if entries and index >= len(entries):
            raise SkipctlError(f"there is no device {index}: {variable} leaves {len(entries)}")
        pinned[variable] = entries[index] if entries else str(index)
    return pinned
