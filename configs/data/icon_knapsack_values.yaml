# The field's 48-item benchmark, with its own test days.
data:
  class_path: ICONKnapsack
  init_args:
    predict: values
    capacity: 120
    size: all
