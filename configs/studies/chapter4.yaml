# Figures 4.3 to 4.5 and tables 4.3 to 4.8: nine networks against noise, a step for each sample.
data:
  KP: ../data/mnist_knapsack.yaml
  BM(U): ../data/mnist_matching.yaml
  BM(C): ../data/mnist_matching_concatenated.yaml
methods:
  ML-C: ../method/thesis/ml_c.yaml
  SPO-R: ../method/thesis/spo_r.yaml
  SPO-B: ../method/thesis/spo_b.yaml
  SPO-C: ../method/thesis/spo_c.yaml
  SPO-C-Fixed: ../method/thesis/spo_c_fixed.yaml
  QPTL-R: ../method/thesis/qptl_r.yaml
  QPTL-B: ../method/thesis/qptl_b.yaml
  QPTL-C: ../method/thesis/qptl_c.yaml
  QPTL-C-Fixed: ../method/thesis/qptl_c_fixed.yaml
  ML-C, expected value: [../method/thesis/ml_c.yaml, {model.estimate: expected}]
base: {data.batch_size: 1}
grid:
  data.setting: [different, identical]
  data.noise: [0, 100, 200, 300, 400, 500, 600, 700, 800, 900]
seeds: 10
compare: {method: ML-C, setting: identical}
plots:
  - {x: noise}
  - {x: epoch, where: {noise: 200}}
keep_checkpoints: false
