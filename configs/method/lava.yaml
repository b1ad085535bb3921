model:
  class_path: LAVA
