model:
  class_path: PerturbationGradient
