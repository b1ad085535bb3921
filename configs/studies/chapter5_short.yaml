# Chapter 5 on two cores: fewer and larger steps.
extends: chapter5.yaml
base: {data.batch_size: 10, model.learning_rate: 0.001, trainer.max_epochs: 20}
adjust:
  - where: {samples_per_class: 100, resamples: 100}
    use: {trainer.max_epochs: 2}
seeds: 3
