version: 1
suite: {paths: tests, timeout: 120}
