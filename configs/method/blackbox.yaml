model:
  class_path: Blackbox
