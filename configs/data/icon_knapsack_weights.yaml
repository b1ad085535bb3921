# Ten items whose weights are electricity prices. Each removed item costs a tenth of its value.
data:
  class_path: ICONKnapsack
  init_args:
    predict: weights
    penalty_share: 0.1
