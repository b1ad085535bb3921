# Figures 5.1 to 5.5: few images, resampled into many problems, with and without Deep Sets.
data:
  KP: ../data/mnist_knapsack.yaml
  BM(U): ../data/mnist_matching.yaml
  BM(C): ../data/mnist_matching_concatenated.yaml
methods:
  ML-C: ../method/thesis/ml_c.yaml
  SPO-R: ../method/thesis/spo_r.yaml
  QPTL-R: ../method/thesis/qptl_r.yaml
  ML-C-MIMO: {model: MIMODeepSets, model.loss: ml, model.estimate: likeliest}
  SPO-R-MIMO: {model: MIMODeepSets, model.loss: spo_plus}
  QPTL-R-MIMO: {model: MIMODeepSets, model.loss: qptl, model.gamma: 0.1, model.gamma_unit: 1, model.final_gamma: 0.005}
base: {data.batch_size: 1, model.learning_rate: 0.0001, trainer.max_epochs: 100}
grid:
  data.samples_per_class: [10, 100]
  data.resamples: [1, 10, 100]
adjust:
  - where: {samples_per_class: 100, resamples: 100}
    use: {trainer.max_epochs: 10}
exclude:
  - {data: BM(C), samples_per_class: 100}
  - {data: BM(C), method: [ML-C-MIMO, SPO-R-MIMO, QPTL-R-MIMO]}
seeds: 10
compare: {resamples: 1}
plots:
  - {x: resamples}
keep_checkpoints: false
