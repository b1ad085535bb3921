# Fit the costs on the scale of their noise, and then the decisions.
data:
  class_path: SyntheticRouting
model:
  class_path: SPOPlus
  init_args:
    predictor: {class_path: MLP, init_args: {hidden: [64]}}
    head: exponential
    learning_rate: 0.003
    final_learning_rate: 0.0001
    pretrain_epochs: 28
trainer:
  max_epochs: 30
  check_val_every_n_epoch: 10
