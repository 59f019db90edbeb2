"""Small sets of photos through fit, train and export, against release 0.2.0.

    tools/bench photos run ARM... --work WORK [--sets SET...] [--seeds N...] [--core N]
    tools/bench photos table

A cell is one arm on one set with one seed. It runs on one core with an empty cache, and adds its
result to results/photos.jsonl, unless that has it. Its seconds are those of the processor, so other
work does not count. WORK/hymenoptera must hold the ants and bees.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from hwnas.data.augmentation import FOR_PHOTOS

from .common import RESULTS_FOLDER, ROOT, half_width, print_table, store_cell, stored_cells
from .testbeds.photo_sets import SETS, SMALL, prepared

RELEASE = "2f5838c4b88576e968c1f772e842ed28577f3ca6"
RESULTS = RESULTS_FOLDER / "photos.jsonl"
TEACHER = "--teacher=facebook/dinov2-small"
UNCHANGED = [
    f"--augmentation.{key}={str(type(value)()).lower()}" for key, value in FOR_PHOTOS.items()
]
FORMER_LENGTH = ["--train.min_steps=0", "--train.total_decay=0", "--proxy.hold_out=false"]
ARMS = {
    "0.2.0": [],
    # Each of the next four adds to the last.
    "starts": [*UNCHANGED, *FORMER_LENGTH],
    "augmented": ["--augmentation.mixing=0", *FORMER_LENGTH],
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
    commit = RELEASE if arm == "0.2.0" else commit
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
    result = {"cpu": _processor(), "seconds": seconds, **{key: card[key] for key in kept}}
    if (assessment := cell / "run/trained/assessment.json").exists():
        result["conditions"] = json.loads(assessment.read_text())["conditions"]
        result |= {"teacher": bool(card["teacher"]), "sure": card["sure"]["basis"]}
    return result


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
    rows, cpus = [], sorted({cell["cpu"] for cell in stored_cells(RESULTS)})
    for name, arm in (key for key in ((s, a) for s in SETS for a in ARMS) if key in cells):
        own, before = cells[name, arm], cells.get((name, "0.2.0"))
        errors, former = (fmean(1 - c["accuracy_int8"] for c in cs) for cs in (own, before or own))
        changes = [
            [100 * (score - cell["conditions"]["Unchanged"]) for score in scores]
            for cell in own
            if (scores := [v for k, v in cell.get("conditions", {}).items() if _is_light(k)])
        ]
        rows.append(
            [
                name, arm, len(own), spread([100 * cell["accuracy_int8"] for cell in own]),
                f"{errors / former - 1:+.0%}" if before and own is not before and former else "",
                " / ".join(_seconds(own, cpu) for cpu in cpus),
                " / ".join(f"{fmean(column):+.1f}" for column in zip(*changes, strict=True)),
            ]
        )  # fmt: skip
    print_table(
        ["Set", "Arm", "Seeds", "int8, %", "Errors", "Seconds", "Dim / bright / cast"], rows
    )
    print("The seconds are on:", " / ".join(cpus))


def _seconds(cells: list[dict], cpu: str) -> str:
    totals = [sum(cell["seconds"].values()) for cell in cells if cell["cpu"] == cpu]
    return f"{fmean(totals):,.0f}" if totals else "-"


def _is_light(condition: str) -> bool:
    return "light" in condition or "Red" in condition


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("arms", nargs="*")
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
