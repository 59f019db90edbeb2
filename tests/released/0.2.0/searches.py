"""The searches whose first halves are stored here. Release 0.2.0 ran this same file to make them."""

import hwnas
from hwnas import conformal, proposers
from hwnas.spaces import Grid
from tests.helpers import KNOBS, landscape, size


def table(folder, proposals):
    keys = {"space.path": "table.csv", "proposer": "PPO", "proposer.batch_size": 4}
    keys |= {"filter": "ACI", "filter.delta": 0.2, "gate.warmup": 10, "max_proposals": proposals}
    hwnas.fit("table", keys | {"run_dir": folder})


def own(folder, proposals):
    hwnas.Search(
        Grid(KNOBS, size),
        proposer=proposers.Acquisition(8),
        filter=conformal.Normalized(0.2, refit_period=1),
        gate=hwnas.Gate(warmup=10),
        limits={"size_kb": 10},
        max_proposals=proposals,
        run_dir=folder,
    ).run(landscape)


def images(folder, proposals):
    keys = {"executor": "Serial", "executor.threads": 1, "cache_dir": "cache", "run_dir": folder}
    return hwnas.fit("smoke", keys | {"space.depths": [2], "max_proposals": proposals})
