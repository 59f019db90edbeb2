seed_everything: 0
max_proposals: null
max_evaluations: 1
max_time: null
max_failures: 8
limits:
  latency_ms: 1000.0
  macs_count: 40000.0
teacher: null
run_dir: sensors-run
cache_dir: null
cache_max_mb: 2048.0
space:
  class_path: hwnas.spaces.Edge
  init_args:
    resolutions: null
    stem_widths:
    - 4
    - 8
    - 12
    - 16
    - 24
    - 32
    - 40
    blocks:
    - plain
    - residual
    - separable
    - inverted
    widths:
    - - 8
      - 12
      - 16
      - 20
      - 24
      - 28
      - 32
      - 40
      - 48
      - 56
      - 64
    - - 12
      - 16
      - 20
      - 24
      - 32
      - 40
      - 48
      - 56
      - 64
      - 80
      - 96
      - 112
    - - 16
      - 24
      - 32
      - 40
      - 48
      - 56
      - 64
      - 80
      - 96
      - 112
      - 128
      - 160
    - - 24
      - 32
      - 40
      - 48
      - 56
      - 64
      - 80
      - 96
      - 128
      - 160
      - 192
      - 256
    depths: null
    kernels:
    - 3
    - 5
    expansions:
    - 2
    - 3
    - 4
    bits: null
    pyramid: true
target:
  class_path: hwnas.targets.Board
  init_args:
    name: nrf52840
    core: null
    mhz: null
    ram_kb: null
    flash_kb: null
    app_ram_kb: null
    app_flash_kb: null
    runtime_flash_kb: 64.0
    scratch_kb: null
    latency_model: null
    kernels: null
    runtime: auto
objective:
  class_path: hwnas.Accuracy
  init_args: {}
proposer:
  class_path: hwnas.proposers.Guided
  init_args:
    initial: 3
    optimism: 1.0
    starts: 6
    scouting: null
filter:
  class_path: hwnas.conformal.NoFilter
  init_args:
    delta: 0.1
stopper:
  class_path: hwnas.stoppers.Race
  init_args:
    delta: 0.2
    top_k: 3
    warmup: 5
    audit_rate: 0.1
executor:
  class_path: hwnas.executors.Serial
  init_args:
    workers: null
    threads: null
data:
  class_path: hwnas.data.SensorFolder
  init_args:
    path: sensors
    rate: null
    window_ms: null
    columns: null
    group: null
    grouping: null
    validation_fraction: 0.2
    split_seed: 0
model:
  class_path: hwnas.training.Classifier
  init_args:
    lr: 0.02
    weight_decay: 0.01
    label_smoothing: 0.0
    optimizer: muon
loss: null
gate:
  tau: auto
  tau_quantile: 0.5
  top_k: 10
  warmup: null
  audit_rate: null
proxy:
  fraction: 1.0
  min_images: 500
  max_images: 4000
  max_validation: 3000
  batch_size: 64
  seed: 0
  min_steps: 0
  score: auto
  hold_out: true
augmentation:
  shift: null
  flip: null
  upside_down: null
  crop: null
  rotation: null
  light: null
  white_balance: null
  blur: null
  noise: null
  mixing: null
  clutter: null
  stretch: null
  gain: null
  background: null
  masking: null
train:
  top: 1
  epochs: 25
  lr: null
  weight_decay: null
  label_smoothing: null
  batch_size: 128
  tolerance: 0.004
  seed: 0
  images: 2000000
  optimizer: muon
  ranges: null
  min_steps: 10000
  total_decay: 16.0
sure:
  error: 0.1
  confidence: 0.9
  false_alarms: null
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
  max_epochs: 4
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
