# The ICON presets beside B&L-C and linear regression.
data:
  Knapsack: ../data/icon_knapsack_weights.yaml
  Flow: ../data/icon_max_flow.yaml
  Cover: ../data/icon_vertex_cover.yaml
methods:
  B&L-C: ../method/branch_and_learn_correction.yaml
  Preset: ../method/hedged.yaml
  Linear regression: ../method/regressor.yaml
adjust:
  - {where: {data: Knapsack, method: Preset}, use: ../best/icon_knapsack_weights.yaml}
  - {where: {data: Flow, method: Preset}, use: ../best/icon_max_flow.yaml}
  - {where: {data: Cover, method: Preset}, use: ../best/icon_vertex_cover.yaml}
seeds: 10
metrics: [test/regret, test/optimum, test/corrected]
plots: []
keep_checkpoints: false
