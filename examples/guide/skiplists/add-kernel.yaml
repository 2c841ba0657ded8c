version: 1
title: add has no float16 kernel
links: https://github.com/OWNER/REPO/issues/7
rules:
  - action: xfail
    error: no add kernel
    when: {platform: bmg}
    tests: tests/test_ops.py::test_add[float16]
