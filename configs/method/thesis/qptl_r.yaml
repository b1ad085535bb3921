# NN-QPTL-R, from the thesis's table 4.2.
model:
  class_path: QPTL
  init_args:
    head: linear
    gamma: 0.1
    gamma_unit: 1.0
    final_gamma: 0.005
    learning_rate: 0.0001
trainer:
  max_epochs: 50
