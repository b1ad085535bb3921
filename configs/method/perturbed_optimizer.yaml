model:
  class_path: PerturbedOptimizer
