model:
  class_path: BranchAndLearn
