# Three methods at three noise levels, on the bundled digits. Nothing is downloaded.
data:
  Knapsack: {data: MNISTKnapsack, data.source: digits, data.batch_size: 8}
methods:
  Two-stage: ../method/two_stage.yaml
  SPO+: ../method/spo_plus.yaml
  QPTL: ../method/qptl.yaml
grid:
  data.noise: [0, 100, 200]
seeds: 3
plots:
  - {x: noise}
  - {x: epoch}
