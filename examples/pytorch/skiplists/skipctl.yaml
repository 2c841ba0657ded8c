version: 1
targets:
  cpu: {platform: cpu}
  hopper: {platform: sm90}
verify: {paths: tests, timeout: 120, repeat: 2}
lint: {ignore: no-link}
