version: 1
title: FFTs refuse 16-bit floats
kind: unsupported
rules:
  - action: xfail
    error: Unsupported dtype
    when: {platform: [cpu, cuda]}
    tests: test_repeatable_fft_*
    dtypes: bfloat16
  - action: xfail
    error: Unsupported dtype
    when: {platform: cpu}
    tests: test_repeatable_fft_*
    dtypes: float16
