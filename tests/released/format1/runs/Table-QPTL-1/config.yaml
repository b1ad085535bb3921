seed_everything: 0
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 2
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: 0.5
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: runs
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: pno_lightning.QPTL
  init_args:
    gamma: 20.0
    final_gamma: null
    predictor:
      class_path: pno_lightning.MLP
      init_args:
        hidden:
        - 4
        dropout: 0.0
    learning_rate: 0.02
    final_learning_rate: null
    weight_decay: 0.0
    head: linear
    tau: 1.0
    final_tau: null
    pretrain_epochs: 0
    backend: auto
    threads: null
    time_limit: null
data:
  class_path: pno_lightning.Table
  init_args:
    path: orders.csv
    problem:
      class_path: pno_lightning.Knapsack
      init_args:
        weights: 1.0
        capacity: null
        values: null
        correction: lowest_ratio
        penalty_share: 0.0
        penalty_fee: 0.0
        penalty: null
    instance: day
    predict:
      values: profit
    item: sku
    known:
      weights: kg
      capacity: truck_kg
    features: null
    categorical: []
    max_categories: 100
    item_order: null
    split: null
    split_by: order
    val_share: 0.2
    test_share: 0.2
    incomplete: error
    encoding: utf-8
    decimal: null
    day_first: null
    batch_size: null
    eval_batch_size: 256
    seed: 0
ckpt_path: null
then_test: true
