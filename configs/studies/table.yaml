# Is it worth it on your own table? pno study configs/studies/table.yaml -c YOUR_DATA.yaml
# Methods that can't serve what you predict are left out.
data:
  Table: {data: Table}
methods:
  Two-stage: {model: TwoStage}
  Linear regression: {model: Regressor}
  Extra trees: {model: Regressor, model.kind: extra_trees, model.options: {min_samples_leaf: 5}}
  SPO+: {model: SPOPlus}
  QPTL: {model: QPTL}
  Score function: {model: ScoreFunction}
  B&L-C: {model: BranchAndLearnCorrection, trainer.max_epochs: 3}
  Hedged: {model: Hedged}
seeds: 3
metrics: [test/regret, val/regret, test/quality]
plots: []
verdict: true
