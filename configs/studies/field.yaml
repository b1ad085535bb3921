# The field's benchmarks: linear models for ten epochs, as published, beside our preset.
data:
  TSP-20: ../data/synthetic_tsp.yaml
  TSP-50: {data: SyntheticTSP, data.nodes: 50}
  Routing: ../data/synthetic_routing.yaml
  Scheduling: ../data/icon_scheduling.yaml
methods:
  Linear two-stage:
    model: TwoStage
    model.predictor.hidden: []
    model.learning_rate: 0.03
    model.final_learning_rate: 0.001
    trainer.max_epochs: 10
    trainer.check_val_every_n_epoch: 5
  Linear SPO+:
    model: SPOPlus
    model.predictor.hidden: []
    model.learning_rate: 0.03
    model.final_learning_rate: 0.001
    trainer.max_epochs: 10
    trainer.check_val_every_n_epoch: 5
  Linear CaVE:
    model: CaVE
    model.predictor.hidden: []
    model.learning_rate: 0.01
    model.inner: 0.05
    trainer.max_epochs: 10
    trainer.check_val_every_n_epoch: 5
  Preset:
    model: SPOPlus
    model.predictor.hidden: [64]
    model.head: exponential
    model.learning_rate: 0.003
    model.final_learning_rate: 0.0001
    model.pretrain_epochs: 30
    trainer.max_epochs: 40
    trainer.check_val_every_n_epoch: 5
adjust:
  - {where: {data: Routing, method: Preset}, use: ../best/routing.yaml}
seeds: [42, 43, 44]
metrics: [test/relative_regret, seconds]
plots: []
keep_checkpoints: false
