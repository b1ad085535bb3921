# A W&B sweep: `wandb sweep configs/sweeps/qptl.yaml`, then the `wandb agent` command that it prints.
program: pno
method: bayes
run_cap: 30
metric:
  name: val/best_regret
  goal: minimize
parameters:
  model.gamma: {distribution: log_uniform_values, min: 0.01, max: 10}
  model.learning_rate: {distribution: log_uniform_values, min: 0.0001, max: 0.01}
command:
  - ${program}
  - fit
  - --config=configs/data/mnist_knapsack.yaml
  - --config=configs/method/qptl.yaml
  - --config=configs/logger/wandb.yaml
  - ${args}
