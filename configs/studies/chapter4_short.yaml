# Chapter 4 on two cores: fewer and larger steps, three noise levels, and the identical setting
# only for the networks and problems of the thesis's t-tests.
extends: chapter4.yaml
base: {data.batch_size: 32, model.learning_rate: 0.001, trainer.max_epochs: 8}
grid:
  data.setting: [different, identical]
  data.noise: [0, 200, 600]
exclude:
  - {setting: identical, data: BM(U)}
  - setting: identical
    method: [SPO-B, SPO-C, SPO-C-Fixed, QPTL-B, QPTL-C, QPTL-C-Fixed, "ML-C, expected value"]
seeds: 3
plots:
  - {x: noise, where: {setting: different}}
  - {x: epoch, where: {setting: different, noise: 200}}
