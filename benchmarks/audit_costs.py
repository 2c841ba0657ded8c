"""What listing the skips in test code costs."""

import importlib.util
import json
import sys

_OP_DB_SUITE = """\
from torch.testing._internal.common_device_type import instantiate_device_type_tests, ops
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import TestCase

class TestCommon(TestCase):
    @ops(op_db)
    def test_variant_consistency_eager(self, device, dtype, op): pass
    @ops(op_db)
    def test_noncontiguous_samples(self, device, dtype, op): pass
    @ops(op_db)
    def test_out(self, device, dtype, op): pass

instantiate_device_type_tests(TestCommon, globals(), only_for="cpu")
"""


def listing(bench):
    """Three of PyTorch's test templates, over every operator and dtype of op_db."""
    if not importlib.util.find_spec("torch"):
        print("audit against a plain collection: not measured, as it needs PyTorch")
        return
    bench.environment["PYTEST_PLUGINS"] = "skipctl.plugin"
    (bench.folder / "test_ops.py").write_text(_OP_DB_SUITE)
    plain, ours = bench.side_by_side(
        ["-m", "pytest", "-qq", "-p", "no:cacheprovider", "--collect-only"],
        ["-m", "skipctl", "audit", "--format=json"],
    )
    output = bench.output()
    found = json.loads(output[output.index("{") :])
    if found["problems"] or not any(skip["form"] == "DecorateInfo" for skip in found["skips"]):
        sys.exit(f"the audit did not list op_db's entries: {found['problems']}")
    bench.report(
        "audit against a plain collection of op_db",
        ours.cpu / plain.cpu,
        most=1.3,
        beside=f"{ours.cpu:.1f} s against {plain.cpu:.1f} s, {len(found['skips']):,} skips",
    )
