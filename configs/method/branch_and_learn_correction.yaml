model:
  class_path: BranchAndLearnCorrection
