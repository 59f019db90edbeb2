"""Controls for a finished `hwnas fit`, with that run's data and training recipe. They resume.

`reference` trains a given network and measures it as `hwnas export` does. `ranks` trains trials
from the whole range of proxy scores for longer. Other keys, such as --train.epochs, pass through.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from hwnas.api.commands import USED_BY_TRAIN
from hwnas.architecture import Architecture
from hwnas.backends.tflm.file import serialize
from hwnas.config.words import key_values
from hwnas.executors import Processes, Serial
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.export import described, measured, verified
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.pipeline.train import Schedule, full_evaluator, train_all
from hwnas.runs.winner import Finalist
from hwnas.training.full import TrainingJob
from hwnas.trials.limits import Limits
from hwnas.trials.trial import results

from .common import parser_for, print_table

RESNET_8 = (
    "32x32x3 > plain16k3@8b > residual16k3+skip@8b > residual32k3s2+skip@8b > "
    "residual64k3s2+skip@8b > dense10"
)
CARD_KEYS = ("accuracy_float", "accuracy_int8", "macs_count", "flash_bytes", "arena_bytes")


def reference(run: FinishedRun, args: argparse.Namespace) -> None:
    architecture = Architecture.parse(args.architecture)
    training = full_evaluator(run, run.read_data(architecture))
    if not training.scores(architecture):
        training.evaluate(TrainingJob({}, {}, architecture, trial=-1), args.cores)
    folder, scores = training.folder(architecture).name, training.scores(architecture)
    finalist = Finalist(-1, folder, 0.0, **scores, data=training.data_digest)
    chosen = Deliverable(run, finalist, [finalist])
    card = described(chosen.model, run.target, Limits())
    files = {run.target.back_end(): {"model.tflite": serialize(chosen.model.integers)}}
    card |= verified(measured(chosen), files, card)
    print(training.scores(architecture))
    print_table(CARD_KEYS, [[card[key] for key in CARD_KEYS]])


def ranks(run: FinishedRun, args: argparse.Namespace) -> None:
    found = results(run.history.trials)
    chosen = [found[i] for i in np.linspace(0, len(found) - 1, args.count).round().astype(int)]
    training = full_evaluator(run, run.read_data(architecture_of(chosen[0])))
    executor = Processes(args.cores, threads=1) if args.cores > 1 else Serial(threads=1)
    finalists = train_all(chosen, Schedule(training), executor)
    finalists.sort(key=lambda one: -one.proxy_accuracy)
    proxy, longer = 100 * np.transpose([(f.proxy_accuracy, f.validation_int8) for f in finalists])
    print_table(
        ["Trial", *(one.trial for one in finalists)],
        [
            ["Proxy", *(f"{score:.1f}" for score in proxy)],
            [f"{training.plan.epochs} epochs", *(f"{score:.1f}" for score in longer)],
        ],
    )
    for name, statistic in (("Spearman", stats.spearmanr), ("Kendall", stats.kendalltau)):
        value, p = statistic(proxy, longer)
        print(f"{name} {value:.2f} (p = {p:.2g})")


def main() -> None:
    parser = parser_for(__doc__, allow_abbrev=False)
    parser.add_argument("control", choices=["reference", "ranks"])
    parser.add_argument("run", type=Path)
    parser.add_argument("--architecture", default=RESNET_8, help="default: MLPerf Tiny's ResNet-8")
    parser.add_argument("--count", type=int, default=10, help="architectures to rank")
    parser.add_argument("--cores", type=int, default=2)
    args, overrides = parser.parse_known_args()
    run = FinishedRun(args.run, key_values(overrides), USED_BY_TRAIN)
    {"reference": reference, "ranks": ranks}[args.control](run, args)


if __name__ == "__main__":
    main()
