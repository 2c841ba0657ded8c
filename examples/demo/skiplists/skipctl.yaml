version: 1
targets:
  demo: {platform: cpu}
verify: {paths: tests, timeout: 2}
lint: {ignore: no-link}
