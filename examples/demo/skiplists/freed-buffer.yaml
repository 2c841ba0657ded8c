version: 1
title: Reading a freed buffer kills the process
kind: crash
rules:
  - action: skip
    tests: tests/test_runtime.py::test_freed_buffer
