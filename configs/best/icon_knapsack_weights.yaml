# Plans hedged over a forecast's cross-validated errors, and the outcomes of like samples.
data:
  class_path: ICONKnapsack
  init_args:
    predict: weights
    penalty_share: 0.1
model:
  class_path: Hedged
  init_args:
    kind: huber
    source: mixed
    scenarios: 400
    candidates: 400
