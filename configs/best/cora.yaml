# Word similarity with a learned correction, trained by QPTL on repeatedly partitioned papers.
data:
  class_path: CoraMatching
  init_args:
    resamples: 20
model:
  class_path: QPTL
  init_args:
    predictor:
      class_path: WordSimilarity
      init_args:
        hidden: [32]
    gamma: 1.0
    learning_rate: 0.002
    final_learning_rate: 0.0005
trainer:
  max_epochs: 2
