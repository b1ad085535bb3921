model:
  class_path: Regressor
  init_args:
    kind: linear  # or knn, cart, forest, extra_trees
