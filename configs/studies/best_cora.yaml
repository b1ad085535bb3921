# The cora presets over 30 splits, beside the similarity that the best one starts from.
data:
  Cora: ../data/cora.yaml
methods:
  Untrained similarity: [../best/cora.yaml, {data.resamples: 1, trainer.max_epochs: 0}]
  Best: ../best/cora.yaml
  Two-layer QPTL: ../best/cora_concatenated.yaml
  Two-layer QPTL, no resampling:
    - ../best/cora_concatenated.yaml
    - {data.resamples: 1, trainer.max_epochs: 10}
seeds: 30
metrics: [test/objective, test/auc, seconds]
plots: []
keep_checkpoints: false
