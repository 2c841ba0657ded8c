import ops
import pytest


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_add(dtype):
    assert ops.add(1, 2, dtype) == 3


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_sort(dtype):
    assert ops.sort([2, 1], dtype) == [1, 2]
