# The field's benchmarks: linear models for ten epochs, as published, beside our presets.
data:
  TSP-20: ../data/synthetic_tsp.yaml
  TSP-50: {data: SyntheticTSP, data.nodes: 50}
  Routing: ../data/synthetic_routing.yaml
  Scheduling 1: ../data/icon_scheduling.yaml
  Scheduling 3: {data: ICONScheduling, data.instance: 3}
methods:
  Linear two-stage:
    model: TwoStage
    model.predictor.hidden: []
    model.learning_rate: 0.03
    model.final_learning_rate: 0.001
  Linear SPO+:
    model: SPOPlus
    model.predictor.hidden: []
    model.learning_rate: 0.03
    model.final_learning_rate: 0.001
  Linear CaVE:
    model: CaVE
    model.predictor.hidden: []
    model.inner: 0.1
    model.learning_rate: 0.05
    model.final_learning_rate: 0.005
  Preset: {model: SPOPlus}
base:
  trainer.max_epochs: 10
  trainer.check_val_every_n_epoch: 5
adjust:
  - {where: {data: [TSP-20, TSP-50], method: Preset}, use: ../best/tsp.yaml}
  - {where: {data: Routing, method: Preset}, use: ../best/routing.yaml}
  - {where: {data: &schedules [Scheduling 1, Scheduling 3], method: Preset}, use: ../best/scheduling.yaml}
  - where: {data: *schedules, method: [Linear two-stage, Linear SPO+]}
    use: {model.learning_rate: 0.1, model.final_learning_rate: 0.003}
exclude:
  - {data: *schedules, method: Linear CaVE}
seeds: [42, 43, 44]
metrics: [test/relative_regret, seconds]
plots: []
keep_checkpoints: false
