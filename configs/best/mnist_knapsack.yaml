# A small CNN classifier whose expected digit goes to the solver. An epoch has the same length
# however few the images are, so this also suits `--data.samples_per_class 10`.
data:
  class_path: MNISTKnapsack
  init_args:
    noise: 200
    fresh_samples: 2000
    resamples: 10
    batch_size: 10
    eval_batch_size: 64
model:
  class_path: TwoStage
  init_args:
    predictor:
      class_path: CNN
      init_args:
        blur: 1.0
        jitter: 0.15
        dropout: 0.3
    learning_rate: 0.003
    final_learning_rate: 0.0001
    weight_decay: 0.1
trainer:
  max_epochs: 12
