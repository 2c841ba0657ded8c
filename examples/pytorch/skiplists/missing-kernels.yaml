version: 1
title: Operators have no kernel for some dtypes
kind: unsupported
rules:
  - action: xfail
    error: not implemented for '
    when: {platform: [cpu, cuda]}
    tests:
      - test_repeatable___rand___*
      - test_repeatable___ror___*
      - test_repeatable___rxor___*
      - test_repeatable_bitwise_and_*
      - test_repeatable_bitwise_left_shift_*
      - test_repeatable_bitwise_not_*
      - test_repeatable_bitwise_or_*
      - test_repeatable_bitwise_right_shift_*
      - test_repeatable_bitwise_xor_*
      - test_repeatable_gcd_*
      - test_repeatable_lcm_*
    dtypes: [float16, bfloat16, float32, float64]
  - action: xfail
    error: not implemented for '
    when: {platform: [cpu, cuda]}
    tests:
      - test_repeatable_frac_*
      - test_repeatable_hypot_*
      - test_repeatable_igamma_*
      - test_repeatable_igammac_*
      - test_repeatable_logaddexp_*
      - test_repeatable_nextafter_*
      - test_repeatable_nn_functional_celu_*
      - test_repeatable_nn_functional_elu_*
      - test_repeatable_nn_functional_hardshrink_*
      - test_repeatable_nn_functional_hardsigmoid_*
      - test_repeatable_nn_functional_logsigmoid_*
      - test_repeatable_nn_functional_mish_*
      - test_repeatable_nn_functional_prelu_*
      - test_repeatable_nn_functional_rrelu_*
      - test_repeatable_nn_functional_selu_*
      - test_repeatable_nn_functional_silu_*
      - test_repeatable_nn_functional_silu_complex_*
      - test_repeatable_nn_functional_softplus_*
      - test_repeatable_nn_functional_softshrink_*
      - test_repeatable_round_decimals_0_*
      - test_repeatable_round_decimals_3_*
      - test_repeatable_round_decimals_neg_3_*
    dtypes: [int32, int64]
  - action: xfail
    error: not implemented for '
    when: {platform: [cpu, cuda]}
    tests:
      - test_repeatable_polar_*
    dtypes: [float16]
  - action: xfail
    error: not implemented for '
    when: {platform: [cpu, cuda]}
    tests:
      - test_repeatable_special_airy_ai_*
      - test_repeatable_special_bessel_j0_*
      - test_repeatable_special_bessel_j1_*
      - test_repeatable_special_bessel_y0_*
      - test_repeatable_special_bessel_y1_*
      - test_repeatable_special_chebyshev_polynomial_t_*
      - test_repeatable_special_chebyshev_polynomial_u_*
      - test_repeatable_special_chebyshev_polynomial_v_*
      - test_repeatable_special_chebyshev_polynomial_w_*
      - test_repeatable_special_erfcx_*
      - test_repeatable_special_hermite_polynomial_h_*
      - test_repeatable_special_hermite_polynomial_he_*
      - test_repeatable_special_laguerre_polynomial_l_*
      - test_repeatable_special_legendre_polynomial_p_*
      - test_repeatable_special_log_ndtr_*
      - test_repeatable_special_modified_bessel_i0_*
      - test_repeatable_special_modified_bessel_i1_*
      - test_repeatable_special_modified_bessel_k0_*
      - test_repeatable_special_modified_bessel_k1_*
      - test_repeatable_special_ndtri_*
      - test_repeatable_special_scaled_modified_bessel_k0_*
      - test_repeatable_special_scaled_modified_bessel_k1_*
      - test_repeatable_special_shifted_chebyshev_polynomial_t_*
      - test_repeatable_special_shifted_chebyshev_polynomial_u_*
      - test_repeatable_special_shifted_chebyshev_polynomial_v_*
      - test_repeatable_special_shifted_chebyshev_polynomial_w_*
      - test_repeatable_special_spherical_bessel_j0_*
      - test_repeatable_special_zeta_*
    dtypes: [float16, bfloat16]
  - action: xfail
    error: not implemented for '
    when: {platform: cpu}
    tests:
      - test_repeatable_nn_functional_rrelu_cpu_*
    dtypes: [float16]
  - action: xfail
    error: not implemented for '
    when: {platform: cuda}
    tests:
      - test_repeatable_angle_cuda_*
      - test_repeatable_igamma_cuda_*
      - test_repeatable_igammac_cuda_*
    dtypes: [float16, bfloat16]
