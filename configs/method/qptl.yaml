model:
  class_path: QPTL
  init_args:
    gamma: 1.0
