data:
  class_path: SyntheticKnapsack
