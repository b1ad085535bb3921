model:
  class_path: ScoreFunction
