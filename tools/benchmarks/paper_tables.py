"""Fills the accuracy tables of the paper's families, from which tools/reproduce.py draws.

    tools/bench paper_tables draw resnet --work WORK [KEY=VALUE...]
    tools/bench paper_tables fill resnet lenet --work WORK [--out OUT] [--cpus N] [--gpus N]

`draw` stores the proxy's examples as the family's config draws them. `fill` trains each topology
once, as a search would, and scores all its bit-widths. It goes on where an earlier call ended.
"""

import argparse
import gc
import json
import multiprocessing
import os
import time
import traceback
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from hwnas.architecture.graph import lower
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Examples, make_dataset
from hwnas.networks.network import Network
from hwnas.spaces.macro import LeNet, MobileNet, ResNet
from hwnas.support.seeding import derive_seed
from hwnas.tasks import Classify
from hwnas.training.classifier import Classifier
from hwnas.training.data import Proxy
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.quantize import fake_quantize_weight
from hwnas.training.recipe import Recipe, new_network
from hwnas.training.trainers import TrainerTemplate, isolated

from .common import parser_for
from .testbeds.stored_families import BITS

SPACES = {"resnet": ResNet, "lenet": LeNet, "mobilenet": MobileNet}

SCORING_BATCH = {"cpu": 100, "cuda": 2500}


def draw(family: str, work: Path, keys: dict[str, str]) -> None:
    from hwnas.config.commands import for_fit  # `fill` needs none of the config's libraries
    from hwnas.pipeline.setup import search_setup

    evaluator = search_setup(for_fit(f"aci_{family}", keys)[0]).evaluator
    dataset, recipe = evaluator.dataset, evaluator.recipe
    setting = {
        "augmentation": asdict(recipe.augmentation),
        "epochs": recipe.trainer.arguments["max_epochs"],
        "classes": dataset.class_names,
        "balanced": dataset.balanced_metric,
    }
    work.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        work / f"{family}.npz",
        x_train=dataset.train.images(),
        y_train=dataset.train.labels,
        x_val=dataset.validation.images(),
        y_val=dataset.validation.labels,
        setting=json.dumps(setting),
    )
    print(f"{len(dataset.train):,} to train on, {len(dataset.validation):,} to score: {setting}")


def stored_proxy(path: Path, device: str) -> ProxyEvaluator:
    with np.load(path) as stored:
        splits = [Examples.of(stored[f"x_{s}"], stored[f"y_{s}"]) for s in ("train", "val")]
        setting = json.loads(str(stored["setting"]))
    assert not setting["balanced"], "The tables count correct answers, so classes must be even."
    trainer = TrainerTemplate({"max_epochs": setting["epochs"], "accelerator": device})
    recipe = Recipe(Classifier(), trainer, Augmentation(**setting["augmentation"]))
    return ProxyEvaluator(make_dataset(*splits, tuple(setting["classes"])), Proxy(1.0), recipe)


def topologies(family: str, proxy: ProxyEvaluator) -> list:
    """Each one's knobs and architecture, from the least work to the most."""
    space, task, found = SPACES[family](), Classify().shape(proxy.dataset), []
    for leaf in space.leaves():
        knobs = {name: value for name, value in leaf.items() if not name.startswith("bits")}
        if all(leaf[name] == BITS[-1] for name in leaf.keys() - knobs.keys()):
            found.append((knobs, space.architecture(leaf, task)))

    def work(pair) -> int:  # 14 passes' worth of training, and a pass for each prefix of bits
        return sum(op.macs * (14 + 2 ** (1 + (op.block or 0))) for op in lower(pair[1]))

    return sorted(found, key=work)


def trained(proxy: ProxyEvaluator, architecture, seed: int) -> Network:
    network = new_network(architecture)
    proxy.recipe.fit(network, proxy.recipe.data(proxy.dataset, proxy.proxy.batch_size, seed))
    return network


@torch.no_grad()
def correct_answers(network: Network, proxy: ProxyEvaluator, device: str) -> list[int]:
    """How many validation examples each choice of bit-widths gets right, with the last block's
    changing fastest. Choices that begin alike share those blocks' activations."""
    graph, rounded = network.graph, [network.folded().to(device) for _ in BITS]
    for bits, one in zip(BITS, rounded, strict=True):
        for op, layer in one.weighted_layers():
            own = op if op.block is None else op._replace(bits=bits)
            layer.weight.copy_(fake_quantize_weight(own, layer.weight))
    ends = [*{op.block: i + 1 for i, op in enumerate(graph) if op.block is not None}.values()]
    ends[-1] = len(graph)

    def answers(live, ends):
        if not ends:
            yield live[len(graph)].argmax(1)
            return
        for one in rounded:
            yield from answers(one.run(live, ends[0], None), ends[1:])

    split = proxy.dataset.validation
    return sum(
        (torch.stack([*answers({0: images}, ends)]) == labels).sum(1)
        for images, labels in Batches(proxy.dataset, split, SCORING_BATCH[device], device=device)
    ).tolist()


def table_row(proxy: ProxyEvaluator, knobs: dict, architecture, device: str) -> dict:
    seed = derive_seed(proxy.proxy.seed, architecture.topology)
    with isolated(seed, 1):
        correct = correct_answers(trained(proxy, architecture, seed), proxy, device)
    hardware, examples = proxy.recipe.trainer.hardware(), len(proxy.dataset.validation)
    return {"knobs": knobs, "hardware": hardware, "of": examples, "correct": correct}


def _work(options: argparse.Namespace, device: str, done: dict, taken, lock) -> None:
    """A GPU takes the largest topology that is left, and a CPU the smallest."""
    gc.freeze()
    for place, family in enumerate(options.names):
        proxy = stored_proxy(options.work / f"{family}.npz", device)
        left = [pair for pair in topologies(family, proxy) if pair[0] not in done[family]]
        while True:
            with lock:
                small, large = taken[2 * place : 2 * place + 2]
                if small + large >= len(left):
                    break
                taken[2 * place + (device == "cuda")] += 1
            knobs, architecture = left[-1 - large if device == "cuda" else small]
            started = time.perf_counter()
            try:
                row = table_row(proxy, knobs, architecture, device)
            except RuntimeError:  # such as a full GPU. A later call tries this one again
                traceback.print_exc(limit=-3)
                return
            row["seconds"] = round(time.perf_counter() - started, 1)
            with lock, (options.out / f"{family}.jsonl").open("a") as file:
                print(json.dumps(row, separators=(",", ":")), file=file)


def stored_knobs(path: Path) -> list[dict]:
    lines = path.read_text().splitlines() if path.exists() else []
    return [json.loads(line)["knobs"] for line in lines]


def fill(options: argparse.Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    paths = {family: options.out / f"{family}.jsonl" for family in options.names}
    done = {family: stored_knobs(path) for family, path in paths.items()}
    context, end = multiprocessing.get_context("spawn"), time.monotonic() + options.seconds
    taken, lock = context.Array("i", 2 * len(paths), lock=False), context.Lock()
    workers = [
        context.Process(target=_work, args=(options, device, done, taken, lock), daemon=True)
        for device in ["cuda"] * options.gpus + ["cpu"] * options.cpus
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(max(0.0, end - time.monotonic()))
    lock.acquire(timeout=2)  # so that no row is cut in half
    for worker in workers:
        worker.kill()
    for family, path in paths.items():
        print(f"{family}: {len(stored_knobs(path))} topologies in {path}")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("step", choices=("draw", "fill"))
    parser.add_argument("names", nargs="+", help="families, and for `draw` keys of the config")
    parser.add_argument("--work", type=Path, default=Path("runs/paper_tables"))
    parser.add_argument("--out", type=Path, help="where the tables go, if not to WORK")
    parser.add_argument("--cpus", type=int, default=2, help="processes that train on a core each")
    parser.add_argument("--gpus", type=int, default=0, help="processes that share the GPU")
    parser.add_argument("--seconds", type=float, default=1e6, help="stop after this long")
    options = parser.parse_intermixed_args()
    options.out = options.out or options.work
    if options.step == "draw":
        family, *keys = options.names
        draw(family, options.work, dict(key.split("=", 1) for key in keys))
    else:
        fill(options)


if __name__ == "__main__":
    main()
