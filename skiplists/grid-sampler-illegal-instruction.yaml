# yaml-language-server: $schema=../schema/issue.schema.json
version: 1
title: grid_sampler_2d in float64 kills the interpreter on Lunar Lake under Windows
links:
  - https://github.com/intel/torch-xpu-ops/issues/1173
kind: crash
notes: 'Seen with torch 2.6.0.dev20241202+xpu as "Fatal Python error: Illegal instruction".'
rules:
  - action: skip
    when: {platform: lnl, os: windows}
    tests:
      - test/xpu/extended/test_ops_xpu.py::TestCommonXPU::test_compare_cpu_grid_sampler_2d_xpu_float64
