model:
  class_path: QPTL
  init_args:
    gamma: 1.0  # in standard deviations of the true values, so it suits any unit
