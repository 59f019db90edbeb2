"""The problems, data sets and baselines that the benchmarks run on."""
