# What `hwnas build` changes in build.yaml where it searches pretrained networks. To search the same
# space: hwnas fit --config build --config pretrained
pretrained: auto
proposer: BestFirst
filter:
  class_path: Recall
  init_args:
    delta: 0.2
gate:
  tau: top
  top_k: 3
  # The first candidates promise most, so an early mistake of the gate costs most.
  warmup: 16
  # Hundreds are skipped, and there is time to train a few dozen.
  audit_rate: 0.02
proxy:
  max_images: 768
  max_validation: 400
  batch_size: 32
  min_steps: 64
  min_scored: 250
  score: likelihood
train:
  batch_size: 32
  min_steps: 1500
