version: 1
title: The timer sometimes runs backwards
rules:
  - action: flaky
    error: negative time
    tests: tests/test_runtime.py::test_timer
