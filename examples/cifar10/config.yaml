# The accurate model: a search for the C runtime on a Cortex-M4. It stays under half the instructions
# of MLPerf Tiny's ResNet-8 in TFLite Micro, and within its RAM.
#   hwnas fit --config examples/cifar10/config.yaml --run_dir=run
#   hwnas train run
#   hwnas export run
# model.tflite and fast.tflite were made from CIFAR-10 as class folders, with --data=ImageFolder
# --data.path=cifar10. A rerun differs a little: the download has another order, and so another
# validation split, and a training depends on its threads and its precision. docs/evidence.md
# compares both files with ResNet-8.
max_evaluations: 16
data: CIFAR10
augmentation:
  flip: true
  shift: 0.125
space:
  class_path: Edge
  init_args:
    resolutions: [32]
    pyramid: true
    stem_widths: [4, 8, 12, 16, 24, 32, 40]
    # Close steps let a model use nearly all of a limit.
    widths:
      - [8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64]
      - [12, 16, 20, 24, 32, 40, 48, 56, 64, 80, 96, 112]
      - [16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160]
      - [24, 32, 40, 48, 56, 64, 80, 96, 128, 160, 192, 256]
target:
  class_path: Board
  init_args:
    name: stm32l4r5zi
    runtime: c
limits:
  latency_ms: 173.6  # 14.86M instructions at 120 MHz, if none of them waited for flash
  ram_kb: 53  # 54,996 bytes, less room for the stack
objective: Accuracy
proposer:
  class_path: Guided
  init_args:
    starts: 6
    initial: 3
filter: NoFilter
stopper:
  class_path: Race
  init_args:
    delta: 0.2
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
  max_images: 12000
  max_validation: 3000
  score: likelihood
trainer:
  max_epochs: 4
train:
  top: 1
  images: 4000000
