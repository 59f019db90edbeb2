"""How much one architecture's proxy accuracy varies with the seed, on 5,000 CIFAR-10 images."""

import argparse

import numpy as np

from hwnas.architecture import Architecture
from hwnas.data import Arrays
from hwnas.data.augmentation import Augmentation
from hwnas.training import Classifier
from hwnas.training.data import Proxy
from hwnas.training.proxy import ProxyEvaluator
from hwnas.training.recipe import Recipe
from hwnas.training.trainers import TrainerTemplate
from hwnas.trials.trial import Candidate

from .common import data_file, print_table

RESNET = "residual8k3+skip@8b > maxpool > residual16k3+skip@8b > maxpool > residual32k3+skip@8b"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", default=RESNET)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    dataset = Arrays(str(data_file("images/cifar10_subset.npz"))).dataset
    candidate = Candidate({}, {}, Architecture.parse(f"32x32x3 > {args.blocks} > dense10"))
    rows = []
    for model in (Classifier(), Classifier(lr=0.02, optimizer="muon")):
        scores = []
        for seed in range(args.seeds):  # it changes the subset too
            proxy = Proxy(fraction=1.0, max_images=5000, seed=seed)
            parts = dataset, proxy, Recipe(model, TrainerTemplate(), Augmentation(0.125, flip=True))
            scores.append(100 * ProxyEvaluator(*parts).evaluate(candidate, threads=1).accuracy)
        rows.append([model.optimizer, f"{np.mean(scores):.1f}", f"{np.std(scores, ddof=1):.1f}"])
    print_table(["Optimizer", "Mean accuracy", "Standard deviation"], rows)


if __name__ == "__main__":
    main()
