model:
  class_path: PairwiseRanking
