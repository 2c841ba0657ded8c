version: 1
title: Every key of format version 1
links: [https://github.com/example/toy/issues/1, https://jira.example.com/browse/TOY-2]
kind: bug
owner: "@toy"
opened: 2024-12-06
expires: 2027-06-01
notes: |
  Free text.
rules:
  - action: xfail
    error: [Kernel is incompatible, 're:bad \d+']
    when:
      - {platform: [bmg, dg2], os: linux, driver: {level-zero: ">=1.6.33276+22, <1.6.34666"}}
      - {packages: {torch: ">=2.6,<2.8"}, fp64: false, tags: lts, env: {MODE: a}}
    unless: {platform: dg2, tests: ["test_f[float16-64]"]}
    files: tests/test_a.py
    tests: [test_f*]
    dtypes: [half, float32]
    params: {m: [64, 128]}
  - {action: skip, intermittent: true, when: {platform: bmg}, tests: "tests/test_a.py::test_g"}
  - {action: flaky, error: negative, tests: "re:^test_h"}
  - {action: workaround, env: {FUSION: "0"}, tests: "torchbench/inference::model[float16]"}
