# The fast model: under a sixth of the reference's instructions, and a third of its RAM.
#   hwnas fit --config examples/cifar10/config.yaml --config examples/cifar10/fast.yaml --run_dir=run
max_evaluations: 24
limits:
  latency_ms: 57.9  # 4.96M instructions, if none of them waited for flash
  ram_kb: 17.25  # 18,332 bytes, less room for the stack
train:
  images: 2000000
