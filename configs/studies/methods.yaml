# The methods for a predicted objective, with default settings, on two usual benchmarks.
data:
  ICON knapsack: ../data/icon_knapsack_values.yaml
  Grid: ../data/synthetic_shortest_path.yaml
methods:
  TwoStage: {model: TwoStage}
  SPOPlus: {model: SPOPlus}
  SPOPlus relaxed: {model: SPOPlus, model.relaxed: true}
  SPOPlus cached: {model: SPOPlus, model.solve_ratio: 0.1}
  QPTL: {model: QPTL}
  FrankWolfe: {model: FrankWolfe}
  FrankWolfeFenchelYoung: {model: FrankWolfeFenchelYoung}
  PerturbedOptimizer: {model: PerturbedOptimizer}
  FenchelYoung: {model: FenchelYoung}
  IMLE: {model: IMLE}
  AdaptiveIMLE: {model: AdaptiveIMLE}
  Blackbox: {model: Blackbox}
  Identity: {model: Identity}
  PerturbationGradient: {model: PerturbationGradient}
  Contrastive: {model: Contrastive}
  PointwiseRanking: {model: PointwiseRanking}
  PairwiseRanking: {model: PairwiseRanking}
  ListwiseRanking: {model: ListwiseRanking}
  CaVE: {model: CaVE}
  LAVA: {model: LAVA}
  ScoreFunction: {model: ScoreFunction}
  Boosted: {model: Boosted}
seeds: 5
metrics: [test/relative_regret, seconds]
plots: []
keep_checkpoints: false
