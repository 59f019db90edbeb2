"""The stages of a run, which `fit`, `train` and `export` run one at a time and `build` in turn."""
