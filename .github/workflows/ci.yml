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
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
      - run: bash .ci/run

  smoke:
    name: Smoke search on ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install '.[tflm]'
      - run: hwnas fit --config configs/smoke.yaml --run_dir=runs/smoke --max_proposals=25
      - run: hwnas fit --config runs/smoke/config.yaml --max_proposals=40
      - run: jq --exit-status '.evaluated > 0 and .failed == 0 and .best != null' runs/smoke/summary.json
      - run: hwnas train runs/smoke --top=2 --epochs=3 --train.tolerance=-1
      - run: hwnas export runs/smoke
      - run: hwnas report runs/smoke
      - run: hwnas build Digits --board=nrf52840 --time=2m
