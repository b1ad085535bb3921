# Every gradient method, with its default settings, on the field's two usual benchmarks.
data:
  ICON knapsack: ../data/icon_knapsack_values.yaml
  Grid: ../data/synthetic_shortest_path.yaml
methods:
  TwoStage: {model: TwoStage}
  SPOPlus: {model: SPOPlus}
  SPOPlus relaxed: {model: SPOPlus, model.relaxed: true}
  SPOPlus cached: {model: SPOPlus, model.solve_ratio: 0.1}
  QPTL: {model: QPTL, model.gamma_unit: 1}
  PerturbedOptimizer: {model: PerturbedOptimizer}
  FenchelYoung: {model: FenchelYoung}
  IMLE: {model: IMLE}
  Blackbox: {model: Blackbox}
  Identity: {model: Identity}
  PerturbationGradient: {model: PerturbationGradient}
  Contrastive: {model: Contrastive}
  PointwiseRanking: {model: PointwiseRanking}
  PairwiseRanking: {model: PairwiseRanking}
  ListwiseRanking: {model: ListwiseRanking}
  ScoreFunction: {model: ScoreFunction, model.learn_noise: false}
seeds: 5
metrics: [test/relative_regret, seconds]
plots: []
keep_checkpoints: false
