# yaml-language-server: $schema=../schema/config.schema.json
version: 1
tags: [lts, rolling]
targets:
  pvc-linux: {platform: pvc, os: linux}
  dg2-linux: {platform: dg2, os: linux}
  bmg-linux: {platform: bmg, os: linux}
  arl-linux: {platform: arl-h, os: linux}
  lnl-windows: {platform: lnl, os: windows}
lint:
  ignore: [missing-file]  # the tests are in torch-xpu-ops and PyTorch, not in this repository
