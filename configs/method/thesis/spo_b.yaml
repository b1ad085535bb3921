# NN-SPO-B, from the thesis's table 4.2.
model:
  class_path: SPOPlus
  init_args:
    head: sigmoid
    learning_rate: 0.0001
trainer:
  max_epochs: 50
