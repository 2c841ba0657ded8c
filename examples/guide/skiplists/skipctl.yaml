version: 1
targets:
  bmg-linux: {platform: bmg, os: linux}
  pvc-linux: {platform: pvc, os: linux}
verify: {paths: tests, repeat: 1}
