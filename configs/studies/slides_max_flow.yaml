# Table 1 of Hu et al.'s slides: six methods, two kinds of prices, two networks and two sizes.
data:
  USANet: {data: ICONMaxFlow, data.network: usanet}
  GÉANT: {data: ICONMaxFlow, data.network: geant}
methods:
  B&L-C: ../method/branch_and_learn_correction.yaml
  B&L: ../method/branch_and_learn.yaml
  LR: {model: Regressor, model.kind: linear}
  k-NN: {model: Regressor, model.kind: knn}
  CART: {model: Regressor, model.kind: cart}
  RF: {model: Regressor, model.kind: forest, model.options: {n_estimators: 30}}
base: {data.val_share: 0, data.daily: true, trainer.max_epochs: 5}
grid:
  data.prices: [artificial, real]
  data.size: [100, 300]
seeds: 5
metrics: [test/regret, test/optimum]
plots: []
keep_checkpoints: false
