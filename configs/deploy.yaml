# The most accurate model that fits a board:
#   hwnas fit --config deploy --data=ImageFolder --data.path=photos --target.name=nrf52840 --run_dir=run
#   hwnas train run
#   hwnas export run
max_evaluations: 10
data: Digits
space:
  class_path: Edge
  init_args:
    pyramid: true
    stem_widths: [4, 8, 12, 16, 24, 32]
    # Close steps let a model use nearly all of a limit.
    widths:
      - [8, 12, 16, 20, 24, 28, 32, 40]
      - [12, 16, 20, 24, 32, 40, 48, 56, 64]
      - [16, 24, 32, 40, 48, 56, 64, 80, 96]
      - [24, 32, 40, 48, 56, 64, 80, 96, 128]
target:
  class_path: Board
  init_args:
    name: stm32f401re
# The board sets the limits on RAM and flash. Without one on time, the slowest model often wins.
limits:
  latency_ms: 1000
objective: Accuracy
proposer:
  class_path: Guided
  init_args:
    starts: 6
    initial: 3
filter: NoFilter
executor:
  class_path: Processes
  init_args:
    lookahead: 2
model:
  class_path: Classifier
  init_args:
    # In five epochs on 5,000 CIFAR-10 images, it scored 60.5%, and AdamW 54.2%.
    optimizer: muon
    lr: 0.02
proxy:
  fraction: 1.0
  max_images: 8000
  max_validation: 3000
  min_steps: 120
  score: auto
  hold_out: true
# A short trial keeps those that do this data no harm.
augmentation:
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
trainer:
  max_epochs: 4
train:
  top: 1
  min_steps: 2500
  total_decay: 16
  images: 2000000
