"""`hwnas build` from scratch against its controls, from an earlier run, and under kills.

    tools/bench build run ARM... [--time 20m] [--sets SET...] [--seeds N...]
    tools/bench build table

Every build is for the nRF52840, with the teacher and --pretrained=null. These arms have the same
recipe and time, and differ in how the architecture is chosen:

    build       the default plan, which takes the best-ranked shape and seldom searches
    quick       that shape without the family for long trainings, and never a search
    searching   a search of a third of the time
    proxy       the best of up to ten short trainings, with no stopper
    random      a random architecture that fits

`afresh` builds seven classes: TrashNet with the ants, or six of CIFAR-10 with its frogs. `from`
gets a third of the time, and starts from a build of the other six. `kills` kills a one-minute build
three times at random, and checks that no event is lost and that no rung is trained twice.

The stored cells are from release 0.5.0, and favour `build` in two ways. With seed 0 it ran faster
code than its controls, and on the ants and CIFAR-10 took over 1.5 times the steps of `quick`. The
validation splits of TrashNet and CIFAR-10 also helped to set its rules.

Each cell adds its result to results/build.jsonl, unless that has it. It uses every core that it is
given, so run it on a quiet machine or under taskset. WORK/hymenoptera must hold the ants and bees
of PyTorch's transfer learning tutorial, whose `val` is the test split here.
"""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hwnas import Run
from hwnas.config.resolved import Config
from hwnas.config.shipped import BUILD_CONFIG
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import load_history
from hwnas.search.budget import seconds_in
from hwnas.spaces import Edge
from hwnas.support.cores import cores

from .common import RESULTS_FOLDER, ROOT, parser_for, print_table, store_cell, stored_cells
from .photos import SEEDS, spread
from .testbeds.photo_sets import SMALL, prepared

RESULTS = RESULTS_FOLDER / "build.jsonl"
BOARD = "nrf52840"
NO_SEARCH = "--train.min_steps=1000000"  # no training of this length leaves time over
ARMS = {
    "build": [],
    "quick": ["--space=benchmarks.build.QuickLearners", NO_SEARCH],
    "searching": ["--max_time={third}s"],
    "random": ["--space=benchmarks.build.OneAtRandom", NO_SEARCH],
    "proxy": [
        "--space=benchmarks.build.WithoutPrior",
        "--max_evaluations=10",
        "--stopper=NoStopper",
    ],
}
SEVENTH = {"trashnet": "ants", "cifar": "frog"}
NOT_OF_SEVEN = ("horse", "ship", "truck")


class OneAtRandom(Edge):
    def for_task(self, task, resizable):
        space, config = (
            super().for_task(task, resizable),
            Config(BUILD_CONFIG, {"target.name": BOARD}),
        )
        parts = config.build("objective"), config.values.limits, config.build("target")
        rng = np.random.default_rng(int(os.environ["BENCH_SEED"]))
        space.drawn = Problem(space, *parts, task).feasible_sample(rng)
        return space

    def ranked_starts(self):
        return [self.drawn]


class QuickLearners(Edge):
    def better_if_long(self, start):
        return []


class WithoutPrior(Edge):
    """The search begins as `deploy`'s does, and its best trial wins."""

    def ranked_starts(self):
        return []


class Build(NamedTuple):
    """A command that runs the checkout in `code`, with a cache of its own."""

    data: Path | str
    out: Path
    seconds: float
    seed: int
    keys: Sequence[str]
    board: str = BOARD
    code: Path = ROOT

    def clear(self) -> None:
        for folder in (self.out, self.out.with_suffix(".cache")):
            shutil.rmtree(folder, ignore_errors=True)

    def started(self) -> subprocess.Popen:
        out, seed = self.out, self.seed
        words = [self.data, f"--board={self.board}", f"--time={self.seconds:g}s", f"--out={out}"]
        words += [f"--cache_dir={out.with_suffix('.cache')}", "--wandb.mode=disabled"]
        words += [*(f"--{key}={seed}" for key in SEEDS), *self.keys]
        path = [self.code, ROOT / "tools", os.environ.get("PYTHONPATH", "")]
        more = {"PYTHONPATH": os.pathsep.join(map(str, path)), "BENCH_SEED": str(seed)}
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.with_suffix(".log").open("a") as log:
            command = [sys.executable, "-m", "hwnas", "build", *words]
            return subprocess.Popen(
                command, cwd=out.parent, env=os.environ | more, stdout=log, stderr=log
            )

    def finished(self) -> int:
        """Runs it afresh, and returns the seconds that it took."""
        self.clear()
        began = time.monotonic()
        if self.started().wait():
            sys.exit(f"The build failed. See {self.out.with_suffix('.log')}.")
        return round(time.monotonic() - began)


def built(data: Path, out: Path, seconds: float, seed: int, *keys: str) -> dict:
    """A build from scratch."""
    out, keys = out.absolute(), ("--pretrained=null", *keys)
    took = Build(Path(data).absolute(), out, seconds, seed, keys).finished()
    card, [one] = Run(out).card, load_history(out).rounds
    return {
        "took": took,
        "cpu": torch.backends.cpu.get_cpu_capability(),
        "searched": one.plan.search_until is not None,
        "steps": one.segments[-1].epochs * one.segments[-1].epoch_steps,
        "teacher": bool(card["teacher"]),
        **{key: card[key] for key in ("architecture", "macs_count", "accuracy_int8")},
    }


def cell(arm: str, name: str, seconds: float, seed: int, run) -> None:
    key = {"arm": arm, "set": name, "time": seconds, "cores": cores(), "seed": seed}
    if not any(key.items() <= other.items() for other in stored_cells(RESULTS)):
        result = run()
        store_cell(RESULTS, key | result)


def six_and_seven(name: str, work: Path) -> tuple[Path, Path]:
    """TrashNet gains the ants, and six classes of CIFAR-10 gain its frogs."""
    six, seven = work / f"{name}6", work / f"{name}7"
    if not seven.exists():
        shutil.rmtree(six, ignore_errors=True)
        left_out = shutil.ignore_patterns(SEVENTH[name], *NOT_OF_SEVEN)
        shutil.copytree(prepared(name, work), six, ignore=left_out)
        shutil.copytree(six, seven)
        source = prepared("ants" if name == "trashnet" else name, work)
        for split in ("train", "test"):
            shutil.copytree(source / split / SEVENTH[name], seven / split / SEVENTH[name])
    return six, seven


def run_arm(arm: str, name: str, seconds: float, seed: int, work: Path) -> None:
    out = work / "builds" / f"{arm}-{name}-{seed}"
    if arm in ARMS:
        keys = [key.format(third=round(seconds / 3)) for key in ARMS[arm]]
        cell(
            arm, name, seconds, seed, lambda: built(prepared(name, work), out, seconds, seed, *keys)
        )
        return
    six, seven = six_and_seven(name, work)

    def from_six() -> dict:
        earlier = out.with_name(f"six-{name}-{seed}-{seconds:g}")
        if not (earlier / "report.html").exists():
            built(six, earlier, seconds, seed)
        keys = f"--from={earlier}", f"--cache_dir={earlier.with_suffix('.cache')}"
        return built(seven, out, seconds / 3, seed, *keys)

    if arm == "afresh":
        cell(arm, f"{name}7", seconds, seed, lambda: built(seven, out, seconds, seed))
    else:
        cell(arm, f"{name}7", seconds / 3, seed, from_six)


def killed(build: Build, kills: int) -> dict:
    """Sends SIGKILL at random times of the run's own, and then lets it finish."""
    out, rng, seconds = build.out, np.random.default_rng(build.seed), build.seconds
    journal = out / "journal.jsonl"
    build.clear()
    places, kept = [], b""
    for moment in np.sort(rng.uniform(5, 0.92 * seconds, kills)):
        used = load_history(out).seconds if kept else 0
        process = build.started()
        time.sleep(max(0, moment - used) + 8 * bool(used))  # a resume takes that long to begin
        process.kill()
        places.append(_place(out) if process.wait() else "none: it had ended")
        now = journal.read_bytes() if journal.exists() else b""
        assert now.startswith(kept), "an event was lost"
        kept = now[: now.rfind(b"\n") + 1]
    assert build.started().wait() == 0
    assert journal.read_bytes().startswith(kept), "an event was lost"
    history, card = load_history(out), Run(out).card
    rungs = [(rung.number, rung.step) for rung, _ in history.rulings]
    assert len({*rungs}) == len(rungs), "a rung was trained twice"
    verified = card["verified"] and card["c"]["verified"]
    return {"kills": places, "rungs": len(rungs), "verified": verified}


def _place(out: Path) -> str:
    journal = out / "journal.jsonl"
    if not (journal.exists() and (rounds := load_history(out).rounds)):
        return "preparing"
    if (out / "trained/winner.json").exists():
        return "exporting"
    return "training" if rounds[-1].segments else "searching"


def print_results() -> None:
    cells = defaultdict(list)
    for one in stored_cells(RESULTS):
        cells[one["set"], one["time"], one["cores"], one["arm"]].append(one)
    rows = [
        [
            *key, len(own), spread([100 * one["accuracy_int8"] for one in own]),
            *(", ".join(f"{one[k]:,}" for one in own) for k in ("took", "macs_count", "steps")),
            sum(one["searched"] for one in own),
        ]
        for key, own in sorted(cells.items())
        if key[-1] != "kills"
    ]  # fmt: skip
    titles = "Set", "Time", "Cores", "Arm", "Seeds", "int8, %", "Took", "MACs", "Steps", "Searched"
    print_table(titles, rows)
    if kills := [one for one in stored_cells(RESULTS) if one["arm"] == "kills"]:
        places, counts = np.unique([p for one in kills for p in one["kills"]], return_counts=True)
        print("Kills:", dict(zip(places.tolist(), counts.tolist(), strict=True)))
        print(f"{sum(one['verified'] for one in kills)} of {len(kills)} builds ended verified.")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("arms", nargs="*", choices=[*ARMS, "afresh", "from", "kills", []])
    parser.add_argument("--sets", nargs="+", default=SMALL, choices=SMALL)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--time", default="20m")
    parser.add_argument("--work", type=Path, default=Path("runs/photos"))
    options = parser.parse_args()
    work = options.work.absolute()
    for seed in options.seeds:
        for arm in options.arms:
            if arm == "kills":
                keys = "--max_time=12s", "--cache_dir=null", "--executor=Serial"
                build = Build("Digits", work / "builds" / f"kills-{seed}", 60, seed, keys)
                cell(arm, "digits", 60, seed, partial(killed, build, 3))
            for name in options.sets if arm != "kills" else ():
                run_arm(arm, name, seconds_in(options.time), seed, work)
    print_results()


if __name__ == "__main__":
    main()
