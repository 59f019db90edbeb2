"""Trainings an hour with the cache off, against plain Lightning on the same cores.

    tools/bench proxy --precision 32

Both sides train the same randomly drawn architectures on the same CIFAR-10 images with the same
recipe and precision. The baseline has torchvision's transforms in a DataLoader, and trains one
candidate after another. Start-up is left out on both sides. Candidates go out largest first, so
that the end of this short list idles the workers no more than a long search would.
"""

import time
from statistics import geometric_mean

import numpy as np
import torch

from hwnas.data import Arrays
from hwnas.data.augmentation import Augmentation
from hwnas.executors.processes import Processes
from hwnas.spaces.macro import LeNet, MobileNet, ResNet
from hwnas.targets.analytical import Analytical
from hwnas.tasks import Classify
from hwnas.training.classifier import Classifier
from hwnas.training.data import Proxy
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.recipe import Recipe
from hwnas.training.trainers import TrainerTemplate
from hwnas.trials.trial import Candidate

from .common import data_file, half_width, parser_for, print_table
from .testbeds.plain_proxy import plain_accuracy


def matrix_gflops() -> float:
    matrix, best = torch.randn(2048, 2048), float("inf")
    for _ in range(6):
        started = time.perf_counter()
        matrix @ matrix
        best = min(best, time.perf_counter() - started)
    return 2 * 2048**3 / best / 1e9


def draw(space, task, count, seed):
    rng, candidates = np.random.default_rng(seed), []
    for _ in range(count):
        architecture = space.architecture(knobs := space.sample(rng), task)
        candidates.append(Candidate(knobs, Analytical().costs(architecture), architecture))
    return sorted(candidates, key=lambda candidate: -candidate.costs["macs_count"])


def pooled_accuracies(pool, candidates):
    for number, candidate in enumerate(candidates):
        pool.submit(number, candidate)
    outcomes = dict(pool.collect() for _ in candidates)
    return [outcomes[number].accuracy for number in range(len(candidates))]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--candidates", type=int, default=12, help="for each family")
    parser.add_argument("--images", type=int, default=1600)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--scored", type=int, default=640)
    parser.add_argument("--precision", help="of both sides; by default the fastest here")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    dataset = Arrays(str(data_file("images/cifar10_subset.npz"))).dataset
    evaluator = ProxyEvaluator(
        dataset,
        Proxy(fraction=1.0, max_images=args.images, max_validation=args.scored),
        Recipe(
            Classifier(),
            TrainerTemplate({"max_epochs": args.epochs, "precision": args.precision}),
            Augmentation(shift=0.125, flip=True),
        ),
    )
    torch.manual_seed(args.seed)
    peak, pool = matrix_gflops(), Processes()
    pool.start(evaluator)
    warm_up = draw(
        LeNet(depths=[2], widths=[48], kernels=[3]),
        Classify().shape(dataset),
        pool.workers,
        args.seed,
    )
    pooled_accuracies(pool, warm_up)
    plain_accuracy(warm_up[0].architecture, evaluator)

    rows, speedups, gaps = [], [], []
    for family in (LeNet, ResNet, MobileNet):
        candidates = draw(family(), Classify().shape(dataset), args.candidates, args.seed)
        started = time.perf_counter()
        plain = [plain_accuracy(candidate.architecture, evaluator) for candidate in candidates]
        halfway = time.perf_counter()
        fast = pooled_accuracies(pool, candidates)
        plain_s, fast_s = halfway - started, time.perf_counter() - halfway
        passes = 3 * args.epochs * args.images + args.scored  # a backward pass counts as two
        gflops = 2 * passes * sum(c.costs["macs_count"] for c in candidates) / fast_s / 1e9
        speedups.append(plain_s / fast_s)
        gaps += [100 * (ours - theirs) for ours, theirs in zip(fast, plain, strict=True)]
        rows.append([
            family.__name__,
            f"{3600 * len(candidates) / plain_s:.0f}",
            f"{3600 * len(candidates) / fast_s:.0f}",
            f"{speedups[-1]:.1f}",
            f"{gflops:.0f} ({gflops / peak:.0%})",
            f"{np.mean(plain):.3f} / {np.mean(fast):.3f}",
        ])  # fmt: skip
    pool.close()
    header = ["Family", "Baseline an hour", "hwnas an hour", "Ratio", "GFLOP/s (of peak)"]
    print_table([*header, "Accuracy, baseline / hwnas"], rows)
    print(f"{pool.workers} workers on {evaluator.recipe.trainer.hardware()}")
    print(f"the peak is that of float32 matrix products, {peak:.0f} GFLOP/s")
    print(f"accuracy, hwnas less baseline: {np.mean(gaps):+.1f} +- {half_width(gaps):.1f} points")
    print(f"speedup {geometric_mean(speedups):.1f}")


if __name__ == "__main__":
    main()
