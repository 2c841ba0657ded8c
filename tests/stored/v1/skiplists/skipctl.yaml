version: 1
tags: [lts, rolling]
targets:
  bmg: {platform: bmg, os: linux, tags: rolling, driver: 1.6.33276+22, packages: {torch: 2.7.0}}
  next: {platform: nextgen, fp64: true, env: {MODE: a}}
platforms:
  nextgen: {pci_ids: ["0xabcd"], backend: xpu, family: xe9, aliases: Next One, fp64: true}
verify:
  paths: [tests]
  cwd: .
  pytest_args: [-W, ignore]
  env: {SLOW: "1"}
  repeat: 2
  flaky_repeat: 3
  timeout: 60
  import_timeout: 90
  health_check: [python, -c, pass]
  commands:
    - {tests: torchbench/, run: [bench, "{name}"], pass_output: pass}
prune: {max_age_days: 30}
lint: {ignore: [no-link], max_tests_per_selector: 200}
