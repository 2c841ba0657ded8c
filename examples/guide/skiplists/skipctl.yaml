version: 1
targets:
  bmg-linux: {platform: bmg, os: linux}
  pvc-linux: {platform: pvc, os: linux}
suite: {paths: tests}
verify: {repeat: 1}
