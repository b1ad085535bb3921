# The thesis's two-layer QPTL network on concatenated words, tuned on validation graphs.
data:
  class_path: CoraMatching
  init_args:
    resamples: 4
model:
  class_path: QPTL
  init_args:
    head: sigmoid
    gamma: 0.5
    gamma_unit: 1.0
trainer:
  max_epochs: 4
