model:
  class_path: AdaptiveIMLE
