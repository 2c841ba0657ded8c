import kernels
import pytest


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_total(dtype):
    result = kernels.total([1.0] * 4096, dtype)
    assert result == 4096, f"the sum stalled at {result}"


@pytest.mark.parametrize("scale", [1, 1000, 100000])
def test_softmax(scale):
    assert sum(kernels.softmax([scale, 2 * scale])) == pytest.approx(1)


def test_mean():
    result = kernels.mean([1, 2])
    assert result == 1.5, f"the mean was rounded to {result}"


def test_dot():
    assert kernels.dot([0.1] * 10, [0.3] * 10) == pytest.approx(0.3, rel=1e-9)
