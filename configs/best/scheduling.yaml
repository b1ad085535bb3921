# Only the differences within a day move a task, so the network sees each half-hour beside its day.
data:
  class_path: ICONScheduling
model:
  class_path: SPOPlus
  init_args:
    predictor: {class_path: DeepSets, init_args: {hidden: [64]}}
    learning_rate: 0.01
    final_learning_rate: 0.0005
trainer:
  max_epochs: 30
  check_val_every_n_epoch: 5
