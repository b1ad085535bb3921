model:
  class_path: PointwiseRanking
