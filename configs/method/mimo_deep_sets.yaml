model:
  class_path: MIMODeepSets
  init_args:
    loss: spo_plus  # or ml, or qptl
