# Figures from papers and their repositories, in percent. None of them was measured with vtgbench.
# A group gives what its rows share. A row is [method, features, figures in the order of `metrics`], with one such
# list for each of the group's splits. Figures that could not be read with certainty are left out.
format: 1
# The metrics that papers give besides a task's own columns. Tables show those that their results have.
columns:
  - {metrics: [mAP@0.5, mAP@0.75, HL-VeryGood-mAP, HL-VeryGood-Hit1]}
  - {data: [charades-cd, activitynet-cd], metrics: [dR1@0.5, dR1@0.7]}
  - {data: [activitynet], supervision: weak, metrics: [R1@0.1]}
groups:
  - &gprank
    source: GPRank paper, table 1
    protocol: Checkpoint selection is not stated; EMB's code takes the best on test.
    supervision: full
    data: charades-sta
    splits: [test]
    metrics: [R1@0.3, R1@0.5, R1@0.7, mIoU]
    rows:
      - [EMB, I3D, [72.50, 58.33, 39.25, 53.09]]
      - [GPRank, I3D, [74.76, 60.78, 40.86, 54.39]]
  - <<: *gprank
    data: tacos
    protocol: &tacos >-
      The paper counts 4,083 test queries, and EMB's files hold 4,001. Checkpoint selection is not stated; EMB's code
      takes the best on test.
    rows:
      - [EMB, I3D, [50.46, 37.82, 22.54, 35.49]]
      - [GPRank, I3D, [54.14, 38.42, 24.12, 37.93]]
  - <<: *gprank
    data: activitynet
    protocol: >-
      Split uncertain: the paper counts val_1's queries, and EMB's code tests on val_2. Checkpoint selection is not
      stated; EMB's code takes the best on test.
    rows:
      - [EMB, I3D, [64.13, 44.81, 26.07, 45.59]]
      - [GPRank, I3D, [66.28, 46.68, 27.84, 47.30]]
  - &vslnet
    <<: *gprank
    protocol: Quoted from elsewhere. VSLNet's code takes the best checkpoint on test, and tests ActivityNet on val_1.
    rows: [[VSLNet, "not I3D, probably C3D", [64.30, 47.31, 30.19, 45.15]]]
  - {<<: *vslnet, data: activitynet, rows: [[VSLNet, not confirmed, [63.16, 43.22, 26.16, 43.19]]]}
  - {<<: *vslnet, data: tacos, rows: [[VSLNet, not confirmed, [29.61, 24.27, 20.03, 24.11]]]}
  - &changing
    <<: *gprank
    source: GPRank paper, table 2
    data: charades-cd
    splits: [test-iid, test-ood]
    metrics: [R1@0.5, R1@0.7]
    rows:
      - [EMB, I3D, [62.33, 43.14], [48.68, 30.02]]
      - [GPRank, I3D, [64.52, 44.47], [54.87, 34.55]]
  - <<: *changing
    data: activitynet-cd
    rows:
      - [EMB, I3D, [48.80, 31.27], [21.80, 10.63]]
      - [GPRank, I3D, [52.99, 35.03], [28.44, 13.95]]
  - <<: *gprank
    source: GPRank paper, table 8
    data: charades-cg
    splits: [test-trivial, novel-composition, novel-word]
    metrics: [R1@0.5, R1@0.7, mIoU]
    rows: [[GPRank, I3D, [59.85, 40.89, 53.72], [47.04, 29.46, 47.44], [51.80, 34.53, 43.01]]]
  - <<: *changing
    source: GPRank paper, table 4
    ablation: true
    rows:
      - [EMB + RoBERTa, I3D, [59.66, 42.41], [47.34, 28.62]]
      - [EMB + RoBERTa + ResidualEmb, I3D, [62.45, 42.77], [50.61, 30.64]]
      - [EMB + RoBERTa + ResidualEmb + GuidedQuery, I3D, [61.24, 41.19], [51.64, 30.99]]
      - [EMB + RoBERTa + ResidualEmb + GuidedQuery + CLN, I3D, [64.28, 40.71], [52.47, 31.41]]
      - [EMB + ranking loss, I3D, [63.00, 44.00], [51.80, 31.00]]
      - [GPRank without ranking loss, I3D, [61.48, 40.83], [52.30, 32.53]]
  - &cross-entropy
    <<: *gprank
    source: GPRank paper, table 7
    ablation: true
    rows:
      - [GPRank with cross-entropy, I3D, [73.57, 59.64, 39.92, 53.60]]
      - ["GPRank with cross-entropy, combined", I3D, [74.45, 60.18, 39.83, 53.93]]
  - <<: *cross-entropy
    data: tacos
    protocol: *tacos
    rows:
      - [GPRank with cross-entropy, I3D, [51.48, 37.43, 22.41, 36.01]]
      - ["GPRank with cross-entropy, combined", I3D, [52.00, 37.77, 22.60, 36.49]]

  - &tan
    source: 2D-TAN's README (microsoft/VideoX)
    protocol: A hit exceeds the IoU. Checkpoints were in effect chosen on test.
    supervision: full
    data: charades-sta
    splits: [test]
    metrics: [R1@0.5, R1@0.7, R5@0.5, R5@0.7]
    rows:
      - ["2D-TAN, pool", VGG, [40.94, 22.85, 83.84, 50.35]]
      - ["2D-TAN, conv", VGG, [42.80, 23.25, 80.54, 54.14]]
  - <<: *tan
    data: activitynet
    metrics: [R1@0.3, R1@0.5, R1@0.7, R5@0.3, R5@0.5, R5@0.7]
    rows:
      - ["2D-TAN, pool", C3D, [59.45, 44.51, 26.54, 85.53, 77.13, 61.96]]
      - ["2D-TAN, conv", C3D, [58.75, 44.05, 27.38, 85.65, 76.65, 62.26]]
  - <<: *tan
    data: tacos
    metrics: [R1@0.1, R1@0.3, R1@0.5, R5@0.1, R5@0.3, R5@0.5]
    rows:
      - ["2D-TAN, pool", C3D, [47.59, 37.29, 25.32, 70.31, 57.81, 45.04]]
      - ["2D-TAN, conv", C3D, [46.39, 35.17, 25.17, 74.46, 56.99, 44.24]]

  - &protege
    source: ProTéGé paper (Wang et al., CVPR 2023)
    protocol: &unstated ProTéGé is pre-trained on HowTo100M. Split and checkpoint selection are not stated.
    supervision: full
    data: charades-sta
    splits: [test]
    metrics: [R1@0.5, R1@0.7]
    rows:
      - [2D-TAN, Swin-T, [44.89, 23.87]]
      - [2D-TAN, Swin-B, [46.11, 24.68]]
      - [2D-TAN, ProTéGé on Swin-T, [49.09, 28.38]]
      - [2D-TAN, ProTéGé on Swin-B, [53.26, 30.38]]
  - <<: *protege
    data: activitynet
    rows:
      - [2D-TAN, Swin-T, [43.42, 25.74]]
      - [2D-TAN, Swin-B, [44.78, 26.51]]
      - [2D-TAN, ProTéGé on Swin-B, [null, 29.02]]
  - <<: *protege
    source: ProTéGé paper, supplement
    data: tacos
    metrics: [R1@0.3, R1@0.5]
    rows:
      - [2D-TAN, trimmed pre-training, [41.76, 30.01]]
      - [2D-TAN, ProTéGé, [43.63, null]]
  - <<: *protege
    source: ProTéGé paper, supplement
    protocol: >-
      ProTéGé is pre-trained on HowTo100M. The split is taken to be val, since the first row is what Moment-DETR's
      published validation predictions score.
    data: qvhighlights
    splits: [val]
    rows:
      - [Moment-DETR, as published, [53.94, 34.84]]
      - [Moment-DETR, trimmed pre-training, [53.53, 31.91]]
      - [Moment-DETR, ProTéGé, [55.56, 36.11]]
  - <<: *protege
    protocol: ProTéGé is pre-trained on HowTo100M. Its settings were compared on this test split.
    ablation: true
    rows:
      - ["2D-TAN, without L_ce", ProTéGé on Swin-B, [51.18, 27.33]]
      - ["2D-TAN, without L_dist", ProTéGé on Swin-B, [51.86, 28.35]]
      - ["2D-TAN, without L_ce and L_dist", ProTéGé on Swin-B, [49.40, 26.60]]
      - ["2D-TAN, without L_intra", ProTéGé on Swin-B, [52.45, 29.22]]
      - ["2D-TAN, without L_inter", ProTéGé on Swin-B, [52.39, 28.88]]
      - ["2D-TAN, without L_intra and L_inter", ProTéGé on Swin-B, [51.63, 29.59]]
      - ["2D-TAN, regression for the grid", ProTéGé on Swin-B, [48.36, 25.22]]
      - ["2D-TAN, 2D-TAN for the grid", ProTéGé on Swin-B, [50.53, 26.40]]
      - ["2D-TAN, trimmed pre-training", Swin-B, [47.35, 25.47]]
      - ["2D-TAN, 2 top proposals", ProTéGé on Swin-B, [52.26, 29.48]]
      - ["2D-TAN, 4 top proposals", ProTéGé on Swin-B, [53.26, 30.35]]
      - ["2D-TAN, 5 top proposals", ProTéGé on Swin-B, [52.50, 29.34]]
      - ["2D-TAN, queries up to 10 s", ProTéGé on Swin-B, [52.59, 27.48]]
      - ["2D-TAN, queries up to 20 s", ProTéGé on Swin-B, [50.19, 26.83]]
      - ["2D-TAN, queries up to 100 s", ProTéGé on Swin-B, [48.27, 27.73]]
      - ["2D-TAN, 15 clips", ProTéGé on Swin-B, [46.19, 25.14]]
      - ["2D-TAN, 30 clips", ProTéGé on Swin-B, [47.98, 25.59]]
      - ["2D-TAN, 120 clips", ProTéGé on Swin-B, [53.24, 30.60]]
      - ["2D-TAN, batch 512", ProTéGé on Swin-B, [50.67, 29.11]]
      - ["2D-TAN, batch 1024", ProTéGé on Swin-B, [52.51, 30.86]]
      - ["2D-TAN, batch 4096", ProTéGé on Swin-B, [51.74, 28.69]]

  - &cpl
    source: CPL's README (minghangz/cpl)
    protocol: 3,158 of the 3,720 test queries. The best checkpoint on test.
    supervision: weak
    data: charades-sta
    splits: [test]
    metrics: [R1@0.3, R1@0.5, R1@0.7, mIoU]
    rows:
      - [CPL, I3D, [66.40, 49.24, 22.39, null]]
      - [CPL with voting, I3D, [65.99, 49.05, 22.61, null]]
  - {<<: *cpl, source: CNM's README (minghangz/cnm), rows: [[CNM, I3D, [60.04, 35.15, 14.95, 38.11]]]}
  - <<: *cpl
    source: ProTéGé paper (Wang et al., CVPR 2023)
    protocol: >-
      ProTéGé is pre-trained on HowTo100M. The protocol is not stated; CPL's code scores 3,158 of the 3,720 test
      queries and takes the best checkpoint on test.
    rows:
      - [CPL, Swin-T, [61.68, 44.61, 20.61, 40.53]]
      - [CPL, Swin-B, [65.99, 47.97, 21.53, 42.78]]
      - [CPL, ProTéGé on Swin-T, [63.93, 46.89, 21.37, 42.11]]
      - [CPL, ProTéGé on Swin-B, [67.44, 49.33, 22.16, 43.76]]
  - &cpl-activitynet
    <<: *cpl
    protocol: val_2, with the truth not clipped. The best checkpoint on test.
    data: activitynet
    metrics: [R1@0.1, R1@0.3, R1@0.5, mIoU]
    rows:
      - [CPL, C3D, [79.86, 53.67, 31.24, null]]
      - [CPL with voting, C3D, [82.55, 55.73, 31.37, null]]
  - <<: *cpl-activitynet
    source: CNM's README (minghangz/cnm)
    rows:
      - [CNM, CLIP, [78.13, 55.68, 33.33, 37.14]]
      - [CNM, C3D, [79.74, 54.61, 30.26, 36.59]]
  - <<: *cpl-activitynet
    source: ProTéGé paper (Wang et al., CVPR 2023)
    protocol: *unstated
    rows:
      - [CNM, ProTéGé on Swin-T, [78.42, 56.16, 35.27, 38.10]]
      - [CNM, ProTéGé on Swin-B, [81.70, 59.49, 38.18, 40.29]]

  - &psvl
    <<: *protege
    protocol: >-
      ProTéGé is pre-trained on HowTo100M. The protocol is not stated. PSVL's released pseudo-labels were filtered
      with the true moments, and its code takes the best checkpoint on test and pools ActivityNet's val_1 and val_2.
    supervision: none
    metrics: [R1@0.3, R1@0.5, R1@0.7, mIoU]
    rows:
      - ["PSVL, as published", I3D, [46.47, null, 14.17, null]]
      - ["PSVL, official weights", I3D, [46.63, 30.84, 13.57, 30.09]]
      - [PSVL, ProTéGé on Swin-T, [46.79, 31.84, 17.51, 31.25]]
  - <<: *psvl
    data: activitynet
    rows:
      - ["PSVL, as published", C3D, [44.74, 30.08, 14.74, null]]
      - ["PSVL, official weights", C3D, [43.03, 25.17, 10.98, 30.78]]
      - [PSVL, ProTéGé on Swin-T, [45.00, 27.85, 14.80, 33.04]]
