# yaml-language-server: $schema=../schema/issue.schema.json
version: 1
title: Triton's fast-math mode makes models fail their accuracy check
links:
  - https://github.com/intel/intel-xpu-backend-for-triton/pull/4576
  - https://github.com/intel/intel-xpu-backend-for-triton/issues/4412
  - https://github.com/intel/intel-xpu-backend-for-triton/issues/4509
  - https://github.com/intel/intel-xpu-backend-for-triton/issues/4514
notes: |
  Seen on PVC (0x0bda, driver 1.6.33276+22) and on Arrow Lake.
  The reports give a mode and a dtype for the first model only.
rules:
  - action: workaround
    error: fail_accuracy
    when: {platform: pvc}
    env: {TRITON_DEFAULT_FP_FUSION: "0"}
    tests:
      - torchbench/inference::detectron2_fasterrcnn_r_50_fpn[float16]
  - action: xfail
    error: fail_accuracy
    when: {platform: pvc}
    tests:
      - torchbench/*::doctr_reco_predictor
  - action: xfail
    error: fail_accuracy
    when: {platform: arl}
    tests:
      - huggingface/*::LayoutLMForSequenceClassification
