version: 1
title: erf has no 16-bit kernels
notes: This entry is stale on purpose. Its tests pass, which `skipctl verify` finds.
rules:
  - action: skip
    error: not implemented for
    tests:
      - test_repeatable_erf_*
    dtypes: [float16, bfloat16]
