# The smallest search that passes through every part. It takes seconds and finds nothing useful.
max_proposals: 40
data: Digits
space:
  class_path: LeNet
  init_args:
    depths: [2, 3]
    widths: [4, 8]
proposer: PPO
filter:
  class_path: ACI
  init_args:
    delta: 0.2
gate:
  tau: auto
  tau_quantile: 0.8
  warmup: 20
proxy:
  fraction: 0.2
  min_images: 100
  max_images: 500
  max_validation: 300
trainer:
  max_epochs: 2
