model:
  class_path: ListwiseRanking
