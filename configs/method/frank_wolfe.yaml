model:
  class_path: FrankWolfe
