# Tables 3.4 and 3.5 and figure 3.1: 100 epochs, pre-training, and rebalanced classes.
# The tested epoch is chosen on four validation graphs. QPTL keeps the settings of table 3.1.
data:
  Two layers: ../data/cora.yaml
  One layer: ../data/cora.yaml
methods:
  ML: {model: TwoStage}
  ML-Up: {model: TwoStage, model.rebalance: up}
  ML-Down: {model: TwoStage, model.rebalance: down}
  ML-SMOTE: {model: TwoStage, model.rebalance: smote}
  QPTL: &qptl
    model: QPTL
    model.head: sigmoid
    model.gamma: 0.1
    model.final_gamma: 0.0069
    model.learning_rate: 0.0001
    model.predictor.hidden: [500]
  QPTL-pre: [*qptl, {model.pretrain_epochs: 100}]
base: {trainer.max_epochs: 100}
adjust:
  - where: {data: One layer}
    use: {model.predictor.hidden: []}
  - where: {method: QPTL-pre}
    use: {trainer.max_epochs: 200}
seeds: 30
metrics: [test/objective, test/cross_entropy, test/auc]
keep_checkpoints: false
