data:
  class_path: SyntheticRoster
