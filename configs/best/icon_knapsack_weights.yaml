# Plans hedged over a forecast's cross-validated errors. The forecast also reads the items' values.
data:
  class_path: ICONKnapsack
  init_args:
    predict: weights
    penalty_share: 0.1
model:
  class_path: Hedged
  init_args:
    kind: huber
    uses_known: true
    scenarios: 400
    candidates: 400
