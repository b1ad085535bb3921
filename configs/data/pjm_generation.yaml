data:
  class_path: PJMGeneration
