# Plans hedged over a forecast's cross-validated errors.
data:
  class_path: ICONMaxFlow
  init_args:
    network: usanet
    correction: reroute
model:
  class_path: Hedged
  init_args:
    kind: extra_trees
    options: {min_samples_leaf: 5, n_estimators: 30}
