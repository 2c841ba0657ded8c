version: 1
title: Reductions and conversions refuse inputs of other dtypes
kind: unsupported
rules:
  - action: xfail
    error: Expected both inputs to be Half, Float or Double
    when: {platform: [cpu, cuda]}
    tests:
      - test_repeatable_complex_*
      - test_repeatable_polar_*
    dtypes: [bfloat16, int32, int64]
  - action: xfail
    error: imag is not implemented for tensors with non-complex dtypes
    when: {platform: [cpu, cuda]}
    tests:
      - test_repeatable_imag_*
    dtypes: [float16, bfloat16, float32, float64, int32, int64]
  - action: xfail
    error: re:(?i)floating.point
    when: {platform: [cpu, cuda]}
    tests:
      - test_repeatable_frexp_*
      - test_repeatable_linalg_vector_norm_*
      - test_repeatable_masked_mean_*
      - test_repeatable_masked_norm_*
      - test_repeatable_mean_*
      - test_repeatable_nanmean_*
      - test_repeatable_std_*
      - test_repeatable_std_unbiased_*
      - test_repeatable_var_*
      - test_repeatable_var_unbiased_*
    dtypes: [int32, int64]
