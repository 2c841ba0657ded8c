"""Real device-side asserts, for an NVIDIA GPU. Try `skipctl run -o results` in the folder above.

Two tests are culprits, and one is an ordinary regression. Under plain pytest, the first fault makes
every later test fail.
"""

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def gather(index):
    return torch.arange(4, device="cuda")[torch.tensor([index], device="cuda")]


def test_gather():
    assert gather(3).item() == 3


def test_fault_in_its_own_test():
    gather(99).item()


@pytest.mark.parametrize("size", range(1, 7))
def test_sum(size):
    assert torch.ones(size, device="cuda").sum().item() == size


def test_fault_that_surfaces_later():
    index = torch.tensor([99], device="cuda")
    values = torch.arange(4, device="cuda")
    torch.cuda._sleep(10**9)  # the GPU is still busy when the test ends
    values[index]


@pytest.mark.parametrize("size", range(1, 7))
def test_mean(size):
    assert torch.ones(size, device="cuda").mean().item() == 1


def test_regression():
    assert gather(2).item() == 1, "gather picks the wrong element"
