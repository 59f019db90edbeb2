"""`Locate` against FOMO's design at 96x96, and its promise over random splits.

    tools/bench locate run [--time 100s] [--sets SET...] [--seeds N...] [--work FOLDER]
    tools/bench locate table

Each cell builds for the STM32F401, and scores the test split in the exported C: at the calibrated
threshold, and at one that is tuned for F1 on validation. The peer then trains with the same splits
and augmentation, for as many seconds as the build trained. The peer stays in floats, and its
threshold is tuned. testbeds/fomo.py says how it differs from Edge Impulse's own. The promise is
calibrated on 200 random halves of the held-out groups, and tested on the other halves.

WORK must hold a checkout of each set, under its name here:

    bccd    Shenggan/BCCD_Dataset (MIT). Many cells have no label, so true finds count as errors
    cones   7130-7th/cone_cube_detect_test_1.0 (CC BY 4.0). Most test frames have near-copies in
            training, and are scored all the same
    toys    Kaleab213/dog-ball-toy-detection

The task's loss, learning rates and two rules for the grid were chosen on their validation splits.
Each cell adds its result to results/locate.jsonl, unless that has it. Run it on one quiet core.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from hwnas import Run
from hwnas.data.splitting.holding_out import joined
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import load_history
from hwnas.search.budget import seconds_in
from hwnas.support.cores import cores
from hwnas.support.environment import MALLOC_SETTINGS
from hwnas.tasks import Sure
from hwnas.tasks.locate.matching import f1
from hwnas.tasks.locate.promise import SEEN, Basis, calibrated

from .build import Build
from .common import RESULTS_FOLDER, parser_for, print_table, store_cell, stored_cells
from .pretrained import processor
from .testbeds import fomo

RESULTS = RESULTS_FOLDER / "locate.jsonl"
SETS = "bccd", "cones", "toys"
KEYS = "--data.size=96", "--space.resolutions=[96]"
# It is five videos. All but three of its test frames have near-copies in training, and a build
# would score on those three alone.
OWN_KEYS = {"cones": ["--data.grouping=none"]}
SPLITS, RISKS = 200, (0.1, 0.2)


def scores(counts) -> dict:
    hits, found, true = counts
    return {
        "f1": round(float(f1(hits.sum(), found.sum(), true.sum())), 4),
        "recall": round(hits.sum() / true.sum(), 4),
        "count_error": round(abs(found - true).mean(), 3),
    }


def promises(chosen: Deliverable, held, risk: float) -> list[float]:
    """Over random halves of the held-out groups: the mean bound that one half gives, and the mean
    share of a picture's objects that the other then misses."""
    model, task, rng, found = chosen.model, chosen.task, np.random.default_rng(0), []
    matches = task.matches(model.dequantized(model.raw_logits(held)), held)
    groups = np.unique(held.group_numbers, return_inverse=True)[1]
    for _ in range(SPLITS):
        is_first = rng.permutation(groups.max() + 1) % 2 == 0
        own = matches.subset(is_first[groups])
        promise = calibrated(own, groups[is_first[groups]], model.output, Sure(risk), Basis())
        hits, _, true = matches.counts(promise["output"])
        others = ~is_first[groups] & (true > 0)
        weights = 1 / np.bincount(groups[others])[groups[others]]  # each group counts once
        found.append(
            [promise["error"], 1 - np.average(hits[others] / true[others], weights=weights)]
        )
    return np.mean(found, 0).round(4).tolist()


def measured(build: Build) -> dict:
    took, card = build.finished(), Run(build.out).card
    chosen, [one] = Deliverable.of(FinishedRun(build.out)), load_history(build.out).rounds
    model, task, validation = chosen.model, chosen.task, chosen.examples
    test = chosen.data.splits.on_device("test", chosen.data.splits.scored[0], model.input_shape)
    on_validation, on_test = (
        task.matches(model.dequantized(model.raw_logits(split)), split)
        for split in (validation, test)
    )
    first, last = one.segments[0], one.segments[-1]
    seconds = last.seconds + (last.end - last.begin) * last.epoch_seconds - first.seconds
    peer, steps = fomo.trained(chosen.dataset, task, seconds, build.seed)
    maps = fomo.chances(peer, chosen.dataset, validation)
    best = max(
        fomo.THRESHOLDS, key=lambda t: scores(fomo.counts(maps, validation.targets, t))["f1"]
    )
    # The C lists more objects, for its bound on misses, than it counts.
    listed = scores(on_test.counts(card["sure"]["output"]))
    counted = scores(on_test.counts(-card["sure"]["prior"]))
    return {
        "took": took,
        "tested": len(test),
        "trained": round(seconds),
        "steps": [last.epochs * last.epoch_steps, steps],
        **{
            key: card[key]
            for key in ("architecture", "accuracy_int8", "accuracy_float", "interval")
        },
        **{
            key: card["c"][key]
            for key in ("verified", "arena_bytes", "flash_bytes", "instructions")
        },
        "promised": card["sure"]["error"],
        "delivered": listed | {"count_error": counted["count_error"]},
        "tuned": scores(on_test.counts(on_validation.best_threshold(SEEN))),
        "fomo": scores(fomo.counts(fomo.chances(peer, chosen.dataset, test), test.targets, best)),
        "promises": [promises(chosen, joined(validation, test), risk) for risk in RISKS],
    }


def print_results(results: Path) -> None:
    cells, arms = defaultdict(list), ("delivered", "tuned", "fomo")
    for one in stored_cells(results):
        cells[one["machine"], one["cores"], one["time"], one["set"]].append(one)
    rows, ratios = [], []
    for key, own in sorted(cells.items()):
        errors = [np.mean([1 - one[arm]["f1"] for one in own]) for arm in arms]
        ratios.append(np.divide(errors[:2], errors[2]))
        row = [*key, *(", ".join(f"{one[arm]['f1']:.3f}" for one in own) for arm in arms)]
        row += ["{:.2f}, {:.2f}".format(*ratios[-1])]
        row += [", ".join(f"{np.mean([o[arm]['count_error'] for o in own]):.2f}" for arm in arms)]
        row += [f"{max(one['arena_bytes'] for one in own) / 1024:.0f}"]
        means = np.mean([one["promises"] for one in own], 0)
        rows.append([*row, *(f"{bound:.1%}, {missed:.1%}" for bound, missed in means)])
    titles = [
        "Machine",
        "Cores",
        "Time",
        "Set",
        "F1",
        "F1, tuned",
        "FOMO's F1",
        "Errors, of FOMO's",
    ]
    titles += ["Counts' errors", "Arena, KiB", *(f"At {r:.0%}: promised, missed" for r in RISKS)]
    print_table(titles, rows)
    print("Errors of FOMO's, as geometric means:", np.exp(np.log(ratios).mean(0)).round(3))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--time", default="100s")
    parser.add_argument("--work", type=Path, default=Path("runs/boxes"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    if options.action == "run" and not MALLOC_SETTINGS.keys() <= os.environ.keys():
        # The peer trains in this process, and gets the allocator that a build's workers have.
        os.execve(sys.executable, sys.orig_argv, MALLOC_SETTINGS | dict(os.environ))
    work, seconds = options.work.absolute(), seconds_in(options.time)
    torch.set_num_threads(1)  # the peer's clock is its processor time
    for seed in options.seeds if options.action == "run" else ():
        for name in options.sets:
            key = {"set": name, "time": seconds, "seed": seed}
            key |= {"machine": processor(), "cores": cores()}
            if not any(key.items() <= one.items() for one in stored_cells(options.results)):
                out = work / "builds" / f"{name}-{seconds:g}-{seed}"
                keys = [*KEYS, *OWN_KEYS.get(name, ())]
                build = Build(work / name, out, seconds, seed, keys, "stm32f401re")
                store_cell(options.results, key | measured(build))
    print_results(options.results)


if __name__ == "__main__":
    main()
