# yaml-language-server: $schema=../schema/issue.schema.json
version: 1
title: Inductor's benchmarker sometimes measures a negative time on Battlemage  # skipctl: ignore[no-link]
notes: Seen on 0xe20b with torch 2.6.0.dev20241213+xpu. The ticket's number is not known.
rules:
  - action: flaky
    error: 're:AssertionError: -\S+ not greater than 0'
    when: {platform: bmg, os: linux}
    tests:
      - inductor/test_benchmarking.py::TestBenchmarker::test_benchmark_smoke_benchmarker_cls1_device_xpu
