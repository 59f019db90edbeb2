# A search for TFLite Micro, held to the input, file and arena of MLPerf Tiny's ResNet-8 and to half
# its MACs. No candidate is stopped early, so all have a proxy score.
#   hwnas fit --config examples/cifar10/tflm.yaml --run_dir=run
#   hwnas train run
#   hwnas export run
# Release 0.2.0 made its winner, which is tests/released/0.2.0/cifar10/model.tflite.
max_evaluations: 60
data: CIFAR10
augmentation:
  flip: true
  shift: 0.125
space:
  class_path: Edge
  init_args:
    resolutions: [32]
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
    name: stm32l4r5zi
limits:
  macs_count: 6250000
  flash_kb: 96.1875  # 98,496 bytes
  ram_kb: 54.671875  # 55,984 bytes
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
train:
  top: 2
  images: 2000000
