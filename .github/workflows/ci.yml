name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  WANDB_MODE: offline
  WANDB_ERROR_REPORTING: "false"

jobs:
  checks:
    name: Lint, types and tests
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends gcc-arm-none-eabi
      - run: bash .ci/run

  smoke:
    name: Smoke search
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: tools/hwnas fit --config configs/smoke.yaml --run_dir=runs/smoke
      - run: jq --exit-status '.evaluated > 0 and .best != null' runs/smoke/summary.json
