# Chapter 3 on two cores.
extends: chapter3.yaml
base: {trainer.max_epochs: 40}
adjust:
  - where: {data: One layer}
    use: {model.predictor.hidden: []}
  - where: {method: QPTL-pre}
    use: {model.pretrain_epochs: 40, trainer.max_epochs: 80}
  - where: {method: [ML-Up, ML-SMOTE]}
    use: {trainer.max_epochs: 12}
seeds: 5
