"""What rounding costs under each way to choose int8 ranges. Both round the same float network."""

import argparse
import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from common import data_file, print_table
from scipy.io import wavfile
from scipy.signal import spectrogram

from hwnas.architecture import Architecture
from hwnas.data import Arrays
from hwnas.data.batches import Augmentation
from hwnas.training import Classifier, FullTraining
from hwnas.training.full import FullEvaluator
from hwnas.training.recipe import Recipe
from hwnas.training.trained import MODEL, TrainedModel
from hwnas.training.trainers import TrainerTemplate
from hwnas.trials.trial import Candidate

BLOCKS = "plain16k3s2@8b > separable24k3s2@8b > inverted24x3k3+skip@8b > plain48k3s2@8b"
SAMPLES, WINDOW = 6144, 192  # 32 frames


def spoken_digits(path: Path, deviation_db: float) -> Path:
    """Linear power in 32 bands. Each clip is brought to one level, then to a random one."""
    clips, labels, takes = [], [], []
    with zipfile.ZipFile(data_file("sounds/spoken_digits.zip")) as archive:
        for name in sorted(name for name in archive.namelist() if name.endswith(".wav")):
            samples = wavfile.read(io.BytesIO(archive.read(name)))[1][:SAMPLES].astype(float)
            samples = np.pad(samples, (0, SAMPLES - len(samples)))
            power = spectrogram(samples, window="hann", nperseg=WINDOW, noverlap=0)[2][1:]
            clips.append(power.reshape(32, -1, 32).sum(1) / power.sum())
            digit, _, take = Path(name).stem.split("_")
            labels.append(int(digit))
            takes.append(int(take))
    gains = 10 ** (np.random.default_rng(0).normal(0, deviation_db, (len(clips), 1, 1)) / 10)
    x, y, test = np.array(clips) * gains, np.array(labels), np.array(takes) < 10
    np.savez(path, x_train=x[~test], y_train=y[~test], x_test=x[test], y_test=y[test])
    return path


def scores(data: Arrays, epochs: int, seed: int, tolerance: float, root: Path) -> list[float]:
    """Test accuracy in floats, with `extremes` and with `least_loss`."""
    dataset, found = data.dataset, []
    network = Architecture.parse(f"{dataset.task.input_shape} > {BLOCKS} > dense10")
    for ranges in ("extremes", "least_loss"):
        plan = FullTraining(epochs=epochs, tolerance=tolerance, seed=seed, ranges=ranges)
        recipe = Recipe(Classifier(), TrainerTemplate(), Augmentation())
        evaluator = FullEvaluator(dataset, plan, recipe, root)
        evaluator.evaluate(Candidate({"trial": seed}, {}, network), threads=1)
        model = TrainedModel.load(evaluator.folder(network) / MODEL)
        found.append(model.test_scores(data.test_split, balanced=False))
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
            data = Arrays(str(spoken_digits(root / "power.npz", args.deviation_db)))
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
