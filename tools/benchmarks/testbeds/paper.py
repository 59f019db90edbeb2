"""The paper's testbeds as configs and overrides, at its scale and at one that suits two cores."""

import gc
import io
import json
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import hwnas
from hwnas.proposers.ppo import PPO
from hwnas.runs.folder import load_history

from ..common import data_file, resumable_map, shared_table

FAMILIES = {"lenet": "LeNet", "resnet": "ResNet", "mobilenet": "MobileNet"}
WEAK = {"proxy.fraction": 0.1, "trainer.max_epochs": 5}
STRONG = {"proxy.fraction": 0.3, "trainer.max_epochs": 15}
SMALL_PROXY = {**WEAK, "proxy.max_images": 2000, "proxy.max_validation": 1000}
SMALL_MACRO = {
    "lenet": {**SMALL_PROXY, "space.widths": [4, 8, 16]},
    "resnet": {**SMALL_PROXY, "space.depths": [2, 3, 4], "space.widths": [4, 8]},
    "mobilenet": {**SMALL_PROXY, "space.depths": [3, 4], "space.widths": [8, 16, 32]},
}
SMALL_LAYERWISE = {
    "space.widths": [4, 8, 16],
    "space.skips": [False],
    "space.pools": ["max"],
    "proxy.max_images": 800,
    "proxy.max_validation": 500,
    "trainer.max_epochs": 3,
}
TABLE, TABLE_COST = "nb201_cifar10", "latency_raspi4_ms"
ACTORS = {"hidden": "PPO", "linear": "benchmarks.testbeds.paper.LinearPPO"}


class LinearPPO(PPO):
    """The smallest actors that the paper's text allows: no hidden layers. They learn slowly."""

    def start(self, view) -> None:
        super().start(view)
        for actor in self._actors:
            first, *_, last = actor.network
            actor.network = torch.nn.Linear(first.in_features, last.out_features)
            for parameter in actor.network.parameters():
                torch.nn.init.zeros_(parameter)
        parameters = torch.nn.ModuleList([*self._actors, self._critic]).parameters()
        self._optimizer = torch.optim.Adam(parameters, self.lr, fused=True)


@dataclass
class Lab:
    """Runs searches side by side, each with one worker, so that feedback is never delayed."""

    out: Path
    small: bool
    data: dict[str, str]
    workers: int
    cache: Path | None
    tau_quantile: float
    actors: str = "hidden"

    def images(self, family: str) -> tuple[str, dict]:
        if family not in self.data:
            return f"aci_{family}", {}
        path = self.data[family]
        kind = "ImageFolder" if Path(path).is_dir() else "Arrays"
        return f"aci_{family}", {"data": kind, "data.path": path}

    def macro(self, family: str, strong: bool = False) -> tuple[str, dict]:
        config, keys = self.images(family)
        keys |= {"proposer": ACTORS[self.actors]}
        return config, keys | (SMALL_MACRO[family] if self.small else STRONG if strong else {})

    def layerwise(self, family: str, strong: bool = False) -> tuple[str, dict]:
        config, keys = self.images(family)
        keys |= {"space": "Layerwise", "space.family": FAMILIES[family]}
        return config, keys | (SMALL_LAYERWISE if self.small else STRONG if strong else WEAK)

    def table(self, percentile: int | None) -> tuple[str, dict]:
        keys, table = {"space.path": str(data_file(f"tables/{TABLE}.csv"))}, shared_table(TABLE)
        if percentile:
            costs = [table.costs(leaf)[TABLE_COST] for leaf in table.leaves()]
            keys["limits"] = {TABLE_COST: float(np.percentile(costs, percentile))}
        return "table", keys

    def run(self, name: str, testbed: tuple[str, dict], arms: dict[str, dict], seeds: int) -> dict:
        """Each arm's histories, a seed each. `hwnas report` on the folder `name` draws them."""
        (config, shared), folder = testbed, self.out / ("small" if self.small else "paper") / name
        shared = shared | {"executor": "Serial", "executor.threads": 1, "wandb.mode": "disabled"}
        shared |= {"cache_dir": str(self.cache)} if self.cache else {}
        jobs = {
            (arm, seed): (
                config,
                str(folder / f"{arm}-seed{seed}"),
                json.dumps(shared | keys),
                seed,
            )
            for arm, keys in arms.items()
            for seed in range(seeds)
        }
        resumable_map(_search, list(jobs.values()), folder / "finished.jsonl", self.workers)
        return {arm: [load_history(jobs[arm, s][1]) for s in range(seeds)] for arm in arms}


def _search(config: str, folder: str, keys: str, seed: int) -> None:
    import lightning  # noqa: F401

    gc.freeze()  # as the command does, so that the collection after each training is quick
    with redirect_stdout(io.StringIO()):
        hwnas.fit(config, json.loads(keys) | {"run_dir": folder, "seed_everything": seed})
