# Searches a CSV of known results, with no training:
#   hwnas fit --config table --space.path=results.csv --limits='{"macs_count": 5e7}'
max_evaluations: 100
space: Table
objective: Accuracy
proposer: Guided
filter:
  class_path: Recall
  init_args:
    delta: 0.1
