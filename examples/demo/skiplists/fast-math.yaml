version: 1
title: Fast math loses precision in dot
rules:
  - action: workaround
    env: {KERNELS_FAST_MATH: "0"}
    tests: tests/test_kernels.py::test_dot
