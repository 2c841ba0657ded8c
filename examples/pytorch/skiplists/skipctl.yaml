version: 1
targets:
  cpu: {platform: cpu}
  hopper: {platform: sm90}
suite: {paths: tests, timeout: 120}
verify: {repeat: 2}
lint: {ignore: no-link}
