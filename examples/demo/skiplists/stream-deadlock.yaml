version: 1
title: Synchronizing two streams deadlocks
kind: hang
rules:
  - action: skip
    tests: tests/test_runtime.py::test_synchronize[2]
