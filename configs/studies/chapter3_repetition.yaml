# Tables 3.1 and 3.2: 22 training graphs, 5 test graphs, the last of 12 epochs, 30 splits.
data:
  Cora: {data: CoraMatching, data.val_graphs: 0}
methods:
  2L-ML: {model: TwoStage}
  1L-ML: {model: TwoStage, model.predictor.hidden: []}
  1L-QPTL:
    - &qptl {model: QPTL, model.head: sigmoid, model.gamma: 0.1, model.learning_rate: 0.0001}
    - &annealed {model.final_gamma: 0.0086}  # ×0.8 an epoch
    - model.predictor.hidden: []
  2L-QPTL: [*qptl, *annealed, {model.predictor.hidden: [500]}]
  2L-QPTL, fixed γ: [*qptl, {model.predictor.hidden: [500]}]
base: {trainer.max_epochs: 12}
seeds: 30
metrics: [test/objective, test/optimum, test/cross_entropy, test/auc]
plots: []
keep_checkpoints: false
