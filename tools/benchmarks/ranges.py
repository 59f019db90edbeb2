"""What rounding costs under each way to choose int8 ranges. Both round the same float network."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from hwnas.architecture import Architecture
from hwnas.data import Arrays
from hwnas.data.augmentation import Augmentation
from hwnas.training import Classifier, FullTraining
from hwnas.training.full import FullEvaluator, TrainingJob
from hwnas.training.recipe import Recipe
from hwnas.training.trained import MODEL, TrainedModel, all_logits
from hwnas.training.trainers import TrainerTemplate

from .common import data_file, print_table

BLOCKS = "plain16k3s2@8b > separable24k3s2@8b > inverted24x3k3+skip@8b > plain48k3s2@8b"
SIDE, CLIPS = 32, 3000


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


def scores(data: Arrays, epochs: int, seed: int, tolerance: float, root: Path) -> list[float]:
    """Test accuracy in floats, with `extremes` and with `least_loss`."""
    dataset, found = data.dataset, []
    network = Architecture.parse(f"{dataset.train.shape} > {BLOCKS} > dense10")
    for ranges in ("extremes", "least_loss"):
        plan = FullTraining(epochs=epochs, tolerance=tolerance, seed=seed, ranges=ranges)
        recipe = Recipe(Classifier(), TrainerTemplate(), Augmentation())
        evaluator = FullEvaluator(dataset, plan, recipe, root)
        evaluator.evaluate(TrainingJob({}, {}, network, trial=seed), threads=1)
        model = TrainedModel.load(evaluator.folder(network) / MODEL)
        test, forms = data.test_split, (model.float_logits, model.integer_logits)
        found.append([np.mean(all_logits(f, test).numpy().argmax(1) == test.labels) for f in forms])
    assert found[0][0] == found[1][0]
    return [100 * score for score in (*found[0], found[1][1])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["power", "cifar10_subset", "mnist"])
    parser.add_argument("--deviation_db", type=float, default=10)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tolerance", type=float, default=FullTraining.tolerance)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        if args.data == "power":
            data = Arrays(str(power_spectrograms(root / "power.npz", args.deviation_db)))
        else:
            data = Arrays(str(data_file(f"images/{args.data}.npz")))
        rows = [scores(data, args.epochs, seed, args.tolerance, root) for seed in range(args.seeds)]
    cells = [[f"{score:.1f}" for score in row] for row in (*rows, np.mean(rows, axis=0))]
    names = [*range(args.seeds), "Mean"]
    print_table(
        ["Seed", "Float", "extremes", "least_loss"],
        [[name, *row] for name, row in zip(names, cells, strict=True)],
    )


if __name__ == "__main__":
    main()
