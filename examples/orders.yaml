data:
  class_path: Table
  init_args:
    path: history.csv
    problem: {class_path: Knapsack}
    instance: day
    item: sku
    predict: {values: profit}
    known: {weights: kg, capacity: truck_kg}
