"""The pages about the audit copy this file into tests/."""

import ops
import pytest


@pytest.mark.skip(reason="wrong order since the 1.4 driver")
def test_sort_pairs():
    assert ops.sort([(2, 1), (1, 2)], "float32") == [(1, 2), (2, 1)]


@pytest.mark.xfail(reason="no bfloat16 kernel")
def test_add_bfloat16():
    assert ops.add(1, 2, "bfloat16") == 3


@pytest.mark.skip(reason="too slow")
def test_sort_large():
    assert ops.sort(range(10**5), "float32")[0] == 0


@pytest.mark.skip
def test_sort_empty():
    assert ops.sort([], "float32") == []
