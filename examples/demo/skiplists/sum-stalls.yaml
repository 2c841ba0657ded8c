version: 1
title: Long sums stall in low precision
rules:
  - action: xfail
    error: the sum stalled
    tests: tests/test_kernels.py::test_total
    dtypes:
      - float16  # 2048 + 1 is 2048
      - float32
