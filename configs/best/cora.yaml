# Word similarity with a learned correction, trained by QPTL on repeatedly partitioned papers.
data:
  class_path: CoraMatching
  init_args:
    resamples: 10
    val_graphs: 2
model:
  class_path: QPTL
  init_args:
    predictor:
      class_path: WordSimilarity
      init_args:
        hidden: [64]
        dropout: 0.2
    gamma: 0.1
    gamma_unit: 1.0
    learning_rate: 0.003
    final_learning_rate: 0.0005
trainer:
  max_epochs: 2
