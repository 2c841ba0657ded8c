# yaml-language-server: $schema=../schema/issue.schema.json
version: 1
title: Kernels that use fp64 inside do not load on Arc A-series
links:
  - https://github.com/intel/torch-xpu-ops/issues/1150
notes: Seen on an Arc Pro A60, which has no native fp64, with torch 2.6.0.dev20241202+xpu.
rules:
  - action: xfail
    error: Kernel is incompatible with all devices
    when: {platform: dg2, os: linux}
    files: test/xpu/extended/test_ops_xpu.py
    tests:
      - TestCommonXPU::test_compare_cpu_logcumsumexp_xpu_*
    dtypes: [float16, float32]
  - action: xfail
    error: Kernel is incompatible with all devices
    when: {platform: dg2, os: linux}
    files: test/xpu/extended/test_ops_xpu.py
    tests:
      - TestCommonXPU::test_compare_cpu_tril_indices_xpu_*
      - TestCommonXPU::test_compare_cpu_triu_indices_xpu_*
    dtypes: [int32, int64]
  - action: xfail
    error: Kernel is incompatible with all devices
    when: {platform: dg2, os: linux}
    files: test/xpu/extended/test_ops_xpu.py
    tests:
      - TestCommonXPU::test_compare_cpu_nn_functional_pdist_xpu_float32
      - TestCompositeComplianceXPU::test_backward_logcumsumexp_xpu_float32
      - TestCompositeComplianceXPU::test_forward_ad_logcumsumexp_xpu_float32
      - TestCompositeComplianceXPU::test_operator_logcumsumexp_xpu_float32
      - TestCompositeComplianceXPU::test_view_replay_logcumsumexp_xpu_float32
      - TestCompositeComplianceXPU::test_backward_nn_functional_pdist_xpu_float32
      - TestCompositeComplianceXPU::test_operator_nn_functional_pdist_xpu_float32
      - TestCompositeComplianceXPU::test_view_replay_nn_functional_pdist_xpu_float32
