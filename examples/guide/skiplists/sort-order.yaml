version: 1
title: sort returns the wrong order
links: https://github.com/OWNER/REPO/issues/8
rules:
  - action: skip
    when:
      platform: [bmg, pvc]
    tests: tests/test_ops.py::test_sort
