"""A toy library with one bug. The commands shown in the docs are run on this project."""

KERNELS = {"float32", "float64"}


def add(left, right, dtype):
    if dtype not in KERNELS:
        raise NotImplementedError(f"no add kernel for {dtype}")
    return left + right


def sort(values, dtype):
    return sorted(values)
