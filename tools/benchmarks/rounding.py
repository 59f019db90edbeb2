"""What rounding costs at 8 and 4 bits: plain, compensated, and as the proxy predicts it.

    tools/bench rounding CASE... [--weights FOLDER]

Each case trains one network briefly, and compares its integer forms with it on validation examples,
which neither the training nor the rounding has seen. FOLDER keeps the trained weights.
"""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional

from hwnas.architecture import Architecture, Block
from hwnas.data import Arrays, ImageFolder, SensorFolder, SoundFolder
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.networks.archive import packed, unpacked
from hwnas.networks.network import Network
from hwnas.networks.pretrained import Pretrained
from hwnas.tasks import Classify
from hwnas.training import Classifier
from hwnas.training.quantize import FakeQuantization, to_integers
from hwnas.training.recipe import Recipe, new_network
from hwnas.training.rounding import Rounding
from hwnas.training.trained import TrainedModel
from hwnas.training.trainers import TrainerTemplate, isolated

from .common import data_file, parser_for, print_table

BLOCKS = "plain16k3s2@8b > separable24k3s2@8b > inverted24x3k3+skip@8b > plain48k3s2@8b"
SIDE, CLIPS = 32, 3000
PRETRAINED = {
    "small": ("tf_mobilenetv3_small_minimal_100.in1k", 12),
    "lite0": ("efficientnet_lite0.ra_in1k", 11),
}
ALONG_TIME = partial(
    Block, "residual", kernel=5, stride=2, skip=True, kernel_height=1, stride_height=1
)
SQUARE = Architecture.parse(f"32x32x3 > {BLOCKS} > dense10").blocks
FROM_SCRATCH = {
    "cifar": SQUARE,
    "power": SQUARE,
    "sounds": (
        Block("plain", 12, stride=2),
        *(Block("plain", width, stride_height=2) for width in (16, 20)),
        Block("plain", 32, kernel=1, kernel_height=5, stride_height=5),
        *map(ALONG_TIME, (32, 40)),
    ),
    "sensors": (replace(ALONG_TIME(32), kind="plain", skip=False), *map(ALONG_TIME, (48, 64))),
}
SHARES = {"none": 0, "last third": 1 / 3, "last half": 1 / 2, "all": 1}


def power_spectrograms(path: Path, deviation_db: float) -> Path:
    """Linear power of a sweep in noise. A class is its slope, and each clip has its own level."""
    rng, y = np.random.default_rng(0), np.arange(CLIPS) % 10
    times, bands = np.linspace(-1, 1, SIDE), np.arange(SIDE)[:, None]
    centres = rng.uniform(10, 22, (CLIPS, 1, 1)) + 2.5 * (y[:, None, None] - 4.5) * times
    noise = rng.exponential(size=(CLIPS, SIDE, SIDE))
    gains = 10 ** (rng.normal(0, deviation_db, (CLIPS, 1, 1)) / 10)
    x = noise * (1 + 20 * np.exp(-((bands - centres) ** 2))) * gains
    np.savez(path, x_train=x[1000:], y_train=y[1000:], x_test=x[:1000], y_test=y[:1000])
    return path


def dataset_of(case: str, work: Path):
    if case in PRETRAINED:
        return ImageFolder(str(data_file("images/trashnet.zip")), size=(72, 96)).dataset
    if case == "sounds":
        return SoundFolder(str(data_file("sounds/spoken_digits.zip"))).dataset
    if case == "sensors":
        return SensorFolder(str(data_file("sensors/motionsense.zip"))).dataset
    if case == "power":
        return Arrays(str(power_spectrograms(work / "power.npz", 10))).dataset
    return Arrays(str(data_file("images/cifar10_subset.npz"))).dataset


def trained(case: str, dataset, path: Path) -> tuple[Network, Recipe]:
    task = Classify().shape(dataset)
    if case in PRETRAINED:
        name, blocks = PRETRAINED[case]
        sources = [Pretrained(name)]
        architecture = sources[0].architecture(task, blocks)
        rate, steps, changes = 0.02, 200, Augmentation(0.08, flip=True)
    else:
        architecture, sources = Architecture(FROM_SCRATCH[case], task), []
        rate, steps, changes = 0.01, 1000, Augmentation(0)
    trainer = TrainerTemplate().changed({"max_steps": steps, "max_epochs": None})
    recipe = Recipe(Classifier(rate, label_smoothing=0.05), trainer, changes, sources=sources)
    if not path.exists():
        recipe.start(network := new_network(architecture), dataset)
        recipe.fit(network, recipe.data(dataset, 32, 0))
        path.write_bytes(packed(network.state_dict()))
    network = new_network(architecture)
    network.load_state_dict(unpacked(path.read_bytes()))
    return network, recipe


def with_4_bits(network: Network, share: float) -> Network:
    blocks = network.architecture.blocks
    first = len(blocks) - round(share * len(blocks))
    blocks = tuple(replace(block, bits=8 if i < first else 4) for i, block in enumerate(blocks))
    other = new_network(replace(network.architecture, blocks=blocks))
    other.load_state_dict(network.state_dict())
    return other.folded()


@torch.no_grad()
def row(folded: Network, dataset, recipe: Recipe) -> list[str]:
    split = dataset.validation

    def in_float(network: Network) -> torch.Tensor:
        return torch.cat([network(batch.images) for batch in Batches(dataset, split, 32)])

    def in_integers(network: Network, tensors, scales=()) -> torch.Tensor:
        integers = to_integers(network, tensors, dataset.scale, scales)
        model = TrainedModel(folded, integers, dataset.class_names, dataset.offset, dataset.scale)
        return torch.from_numpy(model.dequantized(model.raw_logits(split))).float()

    def divergence(logits: torch.Tensor) -> str:
        both = logits.log_softmax(1), exact.log_softmax(1)
        return f"{functional.kl_div(*both, reduction='batchmean', log_target=True):.4f}"

    def accuracy(logits: torch.Tensor) -> str:
        return f"{100 * (logits.argmax(1).numpy() == split.labels).mean():.1f}"

    def cell(logits: torch.Tensor) -> str:
        agreement = (logits.argmax(1) == exact.argmax(1)).float().mean()
        return f"{divergence(logits)}, {100 * agreement:.1f}, {accuracy(logits)}"

    exact, started = in_float(folded), time.process_time()
    rounding = Rounding(folded, dataset, recipe, 0, moves_ranges=True)
    best, tensors = rounding.best()
    seconds = time.process_time() - started
    FakeQuantization().on_validation_start(None, module := SimpleNamespace(network=folded))
    return [
        accuracy(exact),
        cell(in_integers(folded, rounding.ranges(folded))),
        cell(in_integers(best.network, tensors, best.scales)),
        divergence(in_float(module.network)),
        f"{seconds:.1f}",
    ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", choices=[*PRETRAINED, *FROM_SCRATCH])
    parser.add_argument("--weights", type=Path)
    args, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as work, isolated(0, 1):
        (folder := args.weights or Path(work)).mkdir(parents=True, exist_ok=True)
        for case in args.cases:
            torch.manual_seed(0)
            dataset = dataset_of(case, Path(work))
            network, recipe = trained(case, dataset, folder / f"{case}.npz")
            for name in (
                ("none", "last third", "last half") if case in PRETRAINED else ("none", "all")
            ):
                rows.append([case, name, *row(with_4_bits(network, SHARES[name]), dataset, recipe)])
    header = "Case", "4-bit blocks", "Float", "Plain", "Compensated", "Proxy's KL", "CPU seconds"
    print_table(header, rows)


if __name__ == "__main__":
    main()
