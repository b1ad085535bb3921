# Pick the three largest of ten MNIST digits.
data:
  class_path: MNISTKnapsack
  init_args:
    items: 10
    capacity: 3
    setting: different
    noise: 200
