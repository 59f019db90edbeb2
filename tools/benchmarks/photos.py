"""What a teacher adds to a network from scratch, on small sets of photos.

    tools/bench photos run ARM... --work WORK [--sets SET...] [--seeds N...] [--core N]
    tools/bench photos table

A cell runs `fit`, `train` and `export` with the config `deploy`, on one core with an empty cache.
The arms are `alone` and `teacher`, which is DINOv2-small. The set `trashnet100` keeps 100 of
TrashNet's labels, and the arm `unlabelled` gives the teacher the other photos too. Accuracy is that
of the int8 model on the test split. Seconds are those of the processor.

Each cell adds its result to results/photos.jsonl, unless that has it. WORK/hymenoptera must hold
the ants and bees.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from .common import (
    RESULTS_FOLDER,
    ROOT,
    half_width,
    parser_for,
    print_table,
    store_cell,
    stored_cells,
)
from .testbeds.photo_sets import SETS, SMALL, prepared

RESULTS = RESULTS_FOLDER / "photos.jsonl"
TEACHER = "--teacher=facebook/dinov2-small"
ARMS = {
    "alone": [],
    "teacher": [TEACHER],
    "unlabelled": [TEACHER, "--data.unlabelled={work}/trashnet_unlabelled"],
}
SEEDS = ("seed_everything", "proxy.seed", "train.seed", "data.split_seed")


def run_cell(arm: str, name: str, seed: int, work: Path, core: int, commit: str) -> dict:
    """It runs a copy of a commit, so that the checkout can be edited meanwhile."""
    data, cell = prepared(name, work), work / "cells" / f"{arm}-{name}-{seed}"
    shutil.rmtree(cell, ignore_errors=True)
    cell.mkdir(parents=True)
    subprocess.run(["git", "-C", ROOT, "archive", commit, "-o", cell / "code.tar"], check=True)
    shutil.unpack_archive(cell / "code.tar", cell / "code")
    fit = ["fit", "--config=deploy", "--data=ImageFolder", f"--data.path={data}", "--run_dir=run"]
    fit += ["--cache_dir=cache", *(f"--{key}={seed}" for key in SEEDS)]
    fit += [key.format(work=work) for key in ARMS[arm]]
    variables = os.environ | {"PYTHONPATH": str(cell / "code"), "WANDB_MODE": "disabled"}
    seconds = {}
    with (cell / "log").open("w") as log:
        for command in (fit, ["train", "run"], ["export", "run"]):
            began = _processor_seconds()
            subprocess.run(
                ["taskset", "-c", str(core), sys.executable, "-m", "hwnas", *command],
                cwd=cell, env=variables, stdout=log, stderr=log, check=True,
            )  # fmt: skip
            seconds[command[0]] = round(_processor_seconds() - began)
    card = json.loads((cell / "run/export/card.json").read_text())
    kept = ("architecture", "macs_count", "metric", "accuracy_int8")
    return {"cpu": _processor(), "seconds": seconds, **{key: card[key] for key in kept}}


def _processor() -> str:
    """With its family and model, since virtual machines give several generations one name."""
    facts = dict(re.findall(r"(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    return f"{facts['model name']} ({facts['cpu family']}/{facts['model']})"


def _processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


def spread(values: list[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {half_width(values):.1f}" if len(values) > 1 else "")


def print_results() -> None:
    cells = defaultdict(list)
    for cell in stored_cells(RESULTS):
        cells[cell["set"], cell["arm"]].append(cell)
    rows = [
        [
            *key, len(own), spread([100 * cell["accuracy_int8"] for cell in own]),
            ", ".join(f"{sum(cell['seconds'].values()):,}" for cell in own),
        ]
        for key, own in sorted(cells.items())
    ]  # fmt: skip
    print_table(["Set", "Arm", "Seeds", "int8, %", "Seconds"], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("arms", nargs="*", choices=[*ARMS, []])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SMALL)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--work", type=Path, default=Path("runs/photos"))
    parser.add_argument("--core", type=int, default=0)
    parser.add_argument("--commit", default="HEAD")
    options = parser.parse_args()
    for seed in options.seeds:
        for name in options.sets:
            for arm in options.arms:
                cell = {"arm": arm, "set": name, "seed": seed}
                if not any(cell.items() <= other.items() for other in stored_cells(RESULTS)):
                    work = options.work.absolute()
                    result = run_cell(arm, name, seed, work, options.core, options.commit)
                    store_cell(RESULTS, cell | result)
    print_results()


if __name__ == "__main__":
    main()
