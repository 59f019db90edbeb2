"""Controls for a finished `hwnas fit`, with that run's data and training recipe. They resume.

`reference` trains a given network and measures it as `hwnas export` does. `ranks` trains trials
from the whole range of proxy scores for longer. Other keys, such as --train.epochs, pass through.
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np
from common import print_table
from scipy import stats

from hwnas.api.exporting import export
from hwnas.api.finalists import architecture_of, train_all
from hwnas.architecture import Architecture
from hwnas.cli.finished_run import FinishedRun
from hwnas.executors import Processes, Serial
from hwnas.training.full import MODEL, SCORES
from hwnas.training.trained import Trained
from hwnas.trials.trial import Candidate, results

RESNET_8 = (
    "32x32x3 > plain16k3@8b > residual16k3+skip@8b > residual32k3s2+skip@8b > "
    "residual64k3s2+skip@8b > dense10"
)
CARD_KEYS = ("accuracy_float", "accuracy_int8", "macs_count", "flash_bytes", "arena_bytes")


def reference(run: FinishedRun, args: argparse.Namespace) -> None:
    architecture = Architecture.parse(args.architecture)
    dataset, test = run.read_data(architecture.task)
    training = run.full_training(dataset)
    folder = training.folder(architecture)
    if not (folder / SCORES).exists():
        training.evaluate(Candidate({"trial": "reference"}, {}, architecture), args.cores)
    trained, (target, _) = Trained.load(folder / MODEL), run.target_and_limits()
    card, _ = export(trained, target, {}, test, dataset.balanced_metric, "stretch", print)
    print((folder / SCORES).read_text())
    print_table(CARD_KEYS, [[card[key] for key in CARD_KEYS]])


def ranks(run: FinishedRun, args: argparse.Namespace) -> None:
    found = results(run.history.trials)
    chosen = [found[i] for i in np.linspace(0, len(found) - 1, args.count).round().astype(int)]
    dataset, _ = run.read_data(architecture_of(chosen[0]).task)
    training = run.full_training(dataset)
    executor = Processes(args.cores, threads=1) if args.cores > 1 else Serial(threads=1)
    with closing(executor):
        executor.start(training)
        finalists = train_all(chosen, training, executor, print)
    finalists.sort(key=lambda one: -one.proxy_accuracy)
    proxy, longer = 100 * np.transpose([(f.proxy_accuracy, f.validation_int8) for f in finalists])
    print_table(
        ["Trial", *(one.trial for one in finalists)],
        [
            ["Proxy", *(f"{score:.1f}" for score in proxy)],
            [f"{training.epochs} epochs", *(f"{score:.1f}" for score in longer)],
        ],
    )
    for name, statistic in (("Spearman", stats.spearmanr), ("Kendall", stats.kendalltau)):
        value, p = statistic(proxy, longer)
        print(f"{name} {value:.2f} (p = {p:.2g})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("control", choices=["reference", "ranks"])
    parser.add_argument("run", type=Path)
    parser.add_argument("--architecture", default=RESNET_8, help="default: MLPerf Tiny's ResNet-8")
    parser.add_argument("--count", type=int, default=10, help="architectures to rank")
    parser.add_argument("--cores", type=int, default=2)
    args, overrides = parser.parse_known_args()
    {"reference": reference, "ranks": ranks}[args.control](FinishedRun(args.run, overrides), args)


if __name__ == "__main__":
    main()
