"""The tests of the five founding cases."""

EXTENDED = "test/xpu/extended/test_ops_xpu.py"
CASE_1 = f"{EXTENDED}::TestCommonXPU::test_compare_cpu_grid_sampler_2d_xpu_float64"
CASE_2 = [
    *(
        f"{EXTENDED}::TestCommonXPU::test_compare_cpu_{operator}_xpu_{dtype}"
        for operator, dtypes in {
            "logcumsumexp": ["float16", "float32"],
            "nn_functional_pdist": ["float32"],
            "tril_indices": ["int32", "int64"],
            "triu_indices": ["int32", "int64"],
        }.items()
        for dtype in dtypes
    ),
    *(
        f"{EXTENDED}::TestCompositeComplianceXPU::test_{check}_{operator}_xpu_float32"
        for check in ("backward", "forward_ad", "operator", "view_replay")
        for operator in ("logcumsumexp", "nn_functional_pdist")
        if (check, operator) != ("forward_ad", "nn_functional_pdist")
    ),
]
CASE_4 = "inductor/test_benchmarking.py::TestBenchmarker::test_benchmark_smoke_benchmarker_cls1_device_xpu"
MODEL = "torchbench/inference::detectron2_fasterrcnn_r_50_fpn[float16]"
