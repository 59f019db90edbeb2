# The paper's audit of coverage by depth (section 4.4): about 150 episodes, with nothing pruned.
# For per-step gating, set --gate.audit_rate=0. For depth bins, set --filter.bins='[3]'.
max_proposals: 450
data: MNIST
space:
  class_path: Layerwise
  init_args:
    family: LeNet
proposer: SequentialPPO
filter:
  class_path: Mondrian
  init_args:
    delta: 0.1
gate:
  warmup: 100
  audit_rate: 1.0
proxy:
  fraction: 0.1
trainer:
  max_epochs: 5
