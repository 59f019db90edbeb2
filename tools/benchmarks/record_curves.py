"""Records the learning curves of random feasible networks, as a table in tools/benchmarks/results.

    tools/bench record_curves trashnet|cifar --work WORK [--count N] [KEY=VALUE...]

The networks are members of `deploy`'s space under 300 ms, and each trains for all 8 epochs on up to
3,000 images. TrashNet's scores are likelihoods. The run in WORK resumes, and a larger count extends
it.
"""

import csv
from pathlib import Path

import hwnas

from .common import RESULTS_FOLDER, data_file, parser_for

EPOCHS = 8
DATA = {
    "trashnet": ("ImageFolder", "images/trashnet.zip"),
    "cifar": ("Arrays", "images/cifar10_subset.npz"),
}
KEYS = {
    "proposer": "Random",
    "stopper": "Race",
    "stopper.audit_rate": 1.0,
    "limits.latency_ms": 300,
    "trainer.max_epochs": EPOCHS,
    "proxy.max_images": 3000,
    "proxy.max_validation": 1000,
    "proxy.hold_out": False,
    "proxy.score": "auto",
    "wandb.mode": "disabled",
}


def curves_file(name: str) -> Path:
    return RESULTS_FOLDER / f"curves_{name}.csv"


def write_table(run: hwnas.Run, path: Path) -> None:
    trials = [trial for trial in run.trials if trial.status == "evaluated" and trial.curve]
    knobs = list(dict.fromkeys(name for trial in trials for name in trial.knobs))
    costs, steps = ["macs_count", "flash_kb", "ram_kb"], list(trials[0].curve)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*knobs, "accuracy", *costs, *(f"accuracy_{n}epochs" for n in steps)])
        writer.writerows(
            [
                *(trial.knobs.get(name, 0) for name in knobs),
                trial.accuracy,
                *(f"{trial.costs[name]:.7g}" for name in costs),
                *trial.curve.values(),
            ]
            for trial in trials
        )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("set", choices=DATA)
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--work", type=Path, default=Path("runs/curves"))
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_intermixed_args()
    (kind, file), folder = DATA[options.set], options.work / options.set
    keys = {"data": kind, "data.path": data_file(file), **KEYS, "run_dir": folder}
    keys |= {"max_evaluations": options.count} | dict(key.split("=") for key in options.keys)
    hwnas.fit("deploy", keys)
    write_table(hwnas.Run(folder), curves_file(options.set))


if __name__ == "__main__":
    main()
