# A layer-by-layer tree search on Digits, small enough to calibrate in minutes:
#   hwnas margin --config frontier --tasks=20 --coverage=0.9 --out=margin.json
#   hwnas fit --config frontier --proposer.margin=margin.json --limits='{"latency_ms": 0.001}'
max_proposals: 1000
data: Digits
space:
  class_path: Layerwise
  init_args:
    family: LeNet
    depths: [3]
    widths: [4, 8, 16]
    skips: [false]
    pools: [max]
    bits: [8]
objective: Accuracy
filter: NoFilter
proposer:
  class_path: Frontier
  init_args:
    controller: UCT
    budget: 150
proxy:
  fraction: 0.5
trainer:
  max_epochs: 4
