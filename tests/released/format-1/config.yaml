seed_everything: 0
max_proposals: 12
max_evaluations: null
max_failures: 8
limits: null
run_dir: null
cache_dir: null
cache_max_mb: 2048.0
space:
  class_path: hwnas.spaces.LeNet
  init_args:
    depths:
    - 2
    widths:
    - 4
    kernels:
    - 3
    - 5
    skips:
    - false
    - true
    pools:
    - max
    - avg
    bits: null
    stages: 4
target:
  class_path: hwnas.targets.Board
  init_args:
    name: stm32f401re
    core: null
    mhz: null
    ram_kb: null
    flash_kb: null
    app_ram_kb: null
    app_flash_kb: null
    runtime_flash_kb: 64.0
    scratch_kb: null
    latency_model: null
objective:
  class_path: hwnas.Accuracy
  init_args: {}
proposer:
  class_path: hwnas.proposers.ppo.PPO
  init_args:
    batch_size: 20
    lr: 0.0005
    epochs: 4
    clip: 0.2
    value_weight: 0.5
    entropy_weight: 0.01
filter:
  class_path: hwnas.conformal.Recall
  init_args:
    delta: 0.2
executor:
  class_path: hwnas.executors.Serial
  init_args:
    workers: 1
    threads: 1
data:
  class_path: hwnas.data.Digits
  init_args:
    validation_fraction: 0.2
    split_seed: 0
model:
  class_path: hwnas.proxy.Classifier
  init_args:
    lr: 0.01
    weight_decay: 0.01
    label_smoothing: 0.0
    optimizer: adamw
gate:
  tau: auto
  tau_quantile: 0.8
  top_k: 10
  warmup: 5
  audit_rate: null
proxy:
  fraction: 0.2
  min_images: 100
  max_images: 500
  max_validation: 300
  batch_size: 64
  seed: 0
augmentation:
  shift: null
  flip: false
train:
  top: 3
  epochs: null
  lr: 0.02
  weight_decay: 0.05
  label_smoothing: 0.05
  batch_size: 128
  tolerance: 0.004
  seed: 0
wandb:
  mode: auto
  project: null
  entity: null
  name: null
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: false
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
  enable_checkpointing: false
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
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
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
