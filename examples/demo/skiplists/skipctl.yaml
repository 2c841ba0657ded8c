version: 1
targets:
  demo: {platform: cpu}
suite: {paths: tests, timeout: 2}
lint: {ignore: no-link}
