# NN-ML-C, from the thesis's table 4.2.
model:
  class_path: TwoStage
  init_args:
    criterion: cross_entropy
    estimate: likeliest
    learning_rate: 0.0001
trainer:
  max_epochs: 50
