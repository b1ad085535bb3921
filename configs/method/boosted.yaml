model:
  class_path: Boosted
  init_args:
    loss: spo_plus  # or mse, or any other decision loss
