# The most accurate model that fits a board:
#   hwnas fit --config deploy --data=ImageFolder --data.path=photos --target.name=nrf52840 --run_dir=run
#   hwnas train run
#   hwnas export run
max_evaluations: 60
data: Digits
space: Edge
target:
  class_path: Board
  init_args:
    name: stm32f401re
# The board sets the limits on RAM and flash. Without one on time, the slowest model often wins.
limits:
  latency_ms: 1000
objective: Accuracy
proposer: Guided
filter: NoFilter
executor:
  class_path: Processes
  init_args:
    lookahead: 2
model:
  class_path: Classifier
  init_args:
    optimizer: muon
    lr: 0.02
proxy:
  fraction: 1.0
  max_images: 8000
  max_validation: 3000
trainer:
  max_epochs: 4
