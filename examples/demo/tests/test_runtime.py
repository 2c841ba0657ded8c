import kernels
import pytest


def test_timer():
    ticks = kernels.elapsed_ticks()
    assert ticks > 0, f"negative time: {ticks}"


def test_freed_buffer():
    with pytest.raises(ValueError):
        kernels.read_buffer(8)


@pytest.mark.parametrize("streams", [1, 2])
def test_synchronize(streams):
    assert kernels.synchronize(streams) is None
