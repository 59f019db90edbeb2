"""From a finished search to files for a board: full training, quantization and export."""
