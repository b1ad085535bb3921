model:
  class_path: CaVE
