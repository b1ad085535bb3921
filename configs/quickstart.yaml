# SPO+ learns to pick the three largest of ten handwritten digits. Nothing is downloaded.
data:
  class_path: MNISTKnapsack
  init_args:
    source: digits
    batch_size: 8
model:
  class_path: SPOPlus
trainer:
  max_epochs: 30
then_test: true
