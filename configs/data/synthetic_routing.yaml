data:
  class_path: SyntheticRouting
