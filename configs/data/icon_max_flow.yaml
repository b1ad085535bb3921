# Maximum flow on USANet, whose capacities are electricity prices.
data:
  class_path: ICONMaxFlow
  init_args:
    network: usanet
    correction: reroute
