# Track the run in Weights & Biases as well as in metrics.csv.
# Needs `wandb login`, or WANDB_MODE=offline.
trainer:
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    init_args:
      project: pno_lightning
