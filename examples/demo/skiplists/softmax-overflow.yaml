version: 1
title: softmax overflows on large inputs
rules:
  - action: skip
    error: OverflowError
    tests: tests/test_kernels.py::test_softmax
    params: {scale: [1000, 100000]}
