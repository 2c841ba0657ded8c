# yaml-language-server: $schema=../schema/issue.schema.json
version: 1
title: Casting an out-of-range float to int8 saturates on XPU, and wraps on CPU and CUDA
links:
  - https://jira.devtools.intel.com/browse/GSD-10160
kind: unsupported
notes: |
  With torch 2.5, .to(torch.int8) turns 215.26 into 127 on every Intel GPU, and into -41 elsewhere.
  C++ leaves this cast undefined, so it may never change. The report names no test.
rules: []
