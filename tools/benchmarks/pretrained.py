"""`hwnas build` with pretrained networks on the STM32F401, against controls at equal time.

    tools/bench pretrained run ARM... [--time 20m] [--sets SET...] [--seeds N...]
    tools/bench pretrained table

`build` has the defaults. `scratch` has --pretrained=null, and `fixed` trains one cut that does well
on most photos. `before` runs the checkout in --before. `quick` has the limit of --latency.
`audit` trains all that the gate and the stopper would skip. `kills` kills a build ten times.

Each cell adds its result to results/pretrained.jsonl, unless that has it for as many cores. It uses
every core that it is given, so run it on a quiet machine or under taskset. WORK/magnetic_tiles must
hold the tiles, and WORK/data_raw_all the dials. `table` also divides the errors of `build` and
`quick` by each control's, on the seeds that both ran, and takes the geometric mean over four sets.

`fashion` and `cifar` have 100 images a class, and a name that ends in 20 has 20. Most of the tiles'
photos are near-copies, so their scores rest on under 90 groups. `dials` is 200 photos of water
meters' needles in ten directions (jomjol/neural-network-analog-needle-readout). The stored `before`
cells are of commit 088caf0, which trains only from scratch.
"""

import json
import math
import re
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from hwnas import Run
from hwnas.networks.pretrained import USUAL, Pretrained
from hwnas.search.budget import seconds_in
from hwnas.spaces import Knob, NetworkSpace
from hwnas.support.cores import cores
from hwnas.trials.trial import results

from .build import Build, killed
from .common import RESULTS_FOLDER, ROOT, parser_for, print_table, store_cell, stored_cells
from .testbeds.photo_sets import VARIED, prepared

RESULTS = RESULTS_FOLDER / "pretrained.jsonl"
NO_PROXY = (
    "--stopper=NoStopper --trainer.max_epochs=1 --proxy.max_images=32 --proxy.max_validation=32"
)
ARMS = {
    "build": "",
    "before": "",
    "scratch": "--pretrained=null",
    "fixed": "--space=benchmarks.pretrained.OneCut --data.max_side=160 --train.batch_size=32 "
    + NO_PROXY,
    "quick": "--limits.latency_ms={latency}",
    "audit": "--gate.audit_rate=1 --stopper.audit_rate=1 --max_time={searched}s",
    "kills": "",
}
COUNTS = "proposed", "evaluated", "pruned", "stopped_early", "audited", "training_cost"


class OneCut(NetworkSpace):
    knobs = (Knob("resolution", (96,)),)

    def __init__(self) -> None:
        self.sources = [Pretrained(USUAL[1])]

    def next_knob(self, prefix):
        return None if prefix else self.knobs[0]

    def architecture(self, knobs, task):
        scaled = replace(task, input_shape=task.input_shape.scaled(knobs["resolution"]))
        return self.sources[0].architecture(scaled, 13, low_bits=0.35)

    def ranked_starts(self):
        return [{"resolution": 96}]


def measured(build: Build) -> dict:
    """Reads the files, since the run may be of another checkout."""
    took = build.finished()
    card, summary = (
        json.loads((build.out / name).read_text()) for name in ("export/card.json", "summary.json")
    )
    return {
        "took": took,
        **{key: card[key] for key in ("architecture", "accuracy_int8", "accuracy_float")},
        "instructions": card["c"]["instructions"] or card["c"]["estimated_instructions"],
        "verified": card["c"]["verified"],
        **{key: summary[key] for key in (*COUNTS, "good_lost", "good_stopped")},
    }


def audit_of(run: Run) -> dict:
    """How many trials the gate and the stopper would have ended: of all, of those that joined the
    best three when they came, and of the best three at the end."""
    scored = results(run.trials)
    groups = {
        "all": scored,
        "good": [one for one in scored if one.reward >= (one.tau or one.stop_tau or math.inf)],
        "best": scored[:3],
    }
    return {
        name: {
            "count": len(trials),
            "gate": sum(one.audited for one in trials),
            "stopper": sum(one.stop_audited for one in trials),
        }
        for name, trials in groups.items()
    }


def processor() -> str:
    """With its family and model, since a virtual machine names several generations alike."""
    found = dict(re.findall(r"^(.+?)\t+: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return f"{found['model name']} {found['cpu family']}/{found['model']}"


def ratios(pairs: list[tuple[dict, dict]]) -> tuple[float, float]:
    """The mean error and the mean instructions of each pair's first cell, over its second's."""
    values = [[(1 - one["accuracy_int8"], one["instructions"]) for one in pair] for pair in pairs]
    own, control = np.mean(values, 0)
    return tuple(own / control)


def comparisons(cells: list[dict]) -> list[list]:
    """A row for each arm and control that ran all four sets, or all four of 20 a class."""
    arms = defaultdict(dict)
    for one in cells:
        arms[one["cores"], one["arm"], one["time"]][one["set"], one["seed"]] = one
    tested = sorted(key for key in arms if key[1] in ("build", "quick"))
    controls = sorted(key for key in arms if key[1] in ("before", "fixed", "scratch"))
    rows = []
    for own, control, suffix in product(tested, controls, ("", "20")):
        both = arms[own].keys() & arms[control].keys() if own[0] == control[0] else ()
        pairs = [
            [(arms[own][key], arms[control][key]) for key in both if key[0] == name + suffix]
            for name in VARIED
        ]
        if all(pairs):
            seeds, by_set = min(map(len, pairs)), np.transpose([*map(ratios, pairs)])
            shown = (f"{gmean(r):.2f} ({', '.join(f'{v:.2f}' for v in r)})" for r in by_set)
            rows.append([*own, *control[1:], suffix or "all", seeds, *shown])
    return rows


def print_results(file: Path) -> None:
    cells = defaultdict(list)
    for one in stored_cells(file):
        if one["arm"] == "kills":
            print(f"Kills in {one['set']}: {one['kills']}. Verified: {one['verified']}")
        elif one["arm"] == "audit":
            print(f"Audit of {one['set']}: {one['audit']}")
        else:
            cells[one["machine"], one["cores"], one["set"], one["time"], one["arm"]].append(one)
    rows = [
        [
            *key,
            ", ".join(f"{100 * one['accuracy_int8']:.1f}" for one in own),
            f"{100 * np.mean([one['accuracy_float'] - one['accuracy_int8'] for one in own]):.1f}",
            ", ".join(f"{one['instructions'] / 1e6:.1f}" for one in own),
            *(", ".join(str(one[name]) for one in own) for name in ("took", "proposed", "pruned")),
        ]
        for key, own in sorted(cells.items())
    ]
    titles = "Machine", "Cores", "Set", "Time", "Arm", "int8, %", "Rounding costs"
    print_table([*titles, "Million instructions", "Took", "Proposals", "Pruned"], rows)
    titles = "Cores", "Arm", "Time", "Control", "Its time", "Examples a class", "Seeds"
    shares = (f"{what} ({', '.join(VARIED)})" for what in ("Errors", "Instructions"))
    print_table([*titles, *shares], comparisons(stored_cells(file)))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("arms", nargs="*", choices=[*ARMS, []])
    parser.add_argument("--sets", nargs="+", default=VARIED)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--time", default="20m")
    parser.add_argument("--latency", type=float, default=150, help="in milliseconds")
    parser.add_argument("--before", type=Path, help="a checkout without pretrained networks")
    parser.add_argument("--work", type=Path, default=Path("runs/photos"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    work, seconds = options.work.absolute(), seconds_in(options.time)
    for seed in options.seeds:
        for name in options.sets:
            for arm in options.arms:
                key = {"arm": arm, "set": name, "time": seconds, "seed": seed, "cores": cores()}
                key |= {"latency": options.latency} if arm == "quick" else {}
                if any(key.items() <= one.items() for one in stored_cells(options.results)):
                    continue
                out = work / "builds" / f"{arm}-{name}-{seconds:g}-{seed}"
                code = options.before.absolute() if arm == "before" else ROOT
                keys = ARMS[arm].format(latency=options.latency, searched=round(0.7 * seconds))
                build = Build(
                    prepared(name, work), out, seconds, seed, keys.split(), "stm32f401re", code
                )
                result = killed(build, 10) if arm == "kills" else measured(build)
                result |= {"audit": audit_of(Run(out))} if arm == "audit" else {}
                store_cell(options.results, key | {"machine": processor()} | result)
    print_results(options.results)


if __name__ == "__main__":
    main()
