# The MNIST preset with 10 images of each digit, 100, and all of them.
data:
  KP: ../data/mnist_knapsack.yaml
methods:
  Best: ../best/mnist_knapsack.yaml
grid:
  data.samples_per_class: [10, 100, null]
seeds: 3
metrics: [test/quality, seconds]
plots: []
keep_checkpoints: false
