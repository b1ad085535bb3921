model:
  class_path: Boosted
  init_args:
    loss: spo_plus  # or ml, or any other decision loss
