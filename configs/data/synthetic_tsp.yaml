data:
  class_path: SyntheticTSP
