model:
  class_path: QPTL
  init_args:
    gamma: 1.0
    gamma_unit: 1.0  # leave this out for a γ that suits values in any unit
