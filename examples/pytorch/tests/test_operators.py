"""The elementwise, reduction and FFT operators of PyTorch's op_db, on the device that is present.

The suite does not consult each operator's list of supported dtypes. What an operator lacks is
therefore a real failure, which the database beside this folder accounts for.
"""

import itertools

import torch
from torch.testing._internal.common_device_type import OpDTypes, instantiate_device_type_tests, ops
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import TestCase
from torch.testing._internal.opinfo import core

DEVICE = "cuda" if torch.cuda.is_available() else "xpu" if torch.xpu.is_available() else "cpu"
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int32, torch.int64]
FAMILIES = (core.UnaryUfuncInfo, core.BinaryUfuncInfo, core.ReductionOpInfo, core.SpectralFuncInfo)
OPERATORS = [op for op in op_db if isinstance(op, FAMILIES) and "jiterator" not in op.name]


def samples(op, device, dtype):
    return itertools.islice(op.sample_inputs(device, dtype), 2)


class TestOperators(TestCase):
    @ops(OPERATORS, dtypes=DTYPES)
    def test_repeatable(self, device, dtype, op):
        for sample in samples(op, device, dtype):
            first = op(sample.input, *sample.args, **sample.kwargs)
            self.assertEqual(first, op(sample.input, *sample.args, **sample.kwargs))

    @ops(OPERATORS, dtypes=OpDTypes.supported, allowed_dtypes=DTYPES)
    def test_keeps_its_input(self, device, dtype, op):
        for sample in samples(op, device, dtype):
            before = sample.input.clone()
            op(sample.input, *sample.args, **sample.kwargs)
            self.assertEqual(sample.input, before)


instantiate_device_type_tests(TestOperators, globals(), only_for=DEVICE, allow_xpu=True)
