"""Runs one of the paper's experiments and prints its tables. The same command resumes it.
E1 and tau also draw their figures.

E1: calibration (Tables 2 and 3), and solution quality.   tau: the sweep of the threshold.
E2: false discards by replay (Table 4).   E3: coverage by depth (Table 5).
E4: controllers (Table 6).   E5: directed search (Table 7), and Eq. 14's shaping.
tails: how far the rewards' lower tail moves ACI's coverage.

On the macro LeNet and ResNet families it looks accuracies up in the stored tables, unless --scale
or --data asks for training.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from benchmarks.common import print_table
from benchmarks.testbeds.paper import FAMILIES, Lab

from hwnas import Gate, conformal, report
from hwnas.reports.curves import best_so_far, coverage_by_depth
from hwnas.runs.summary import Tally
from hwnas.search.replay import replay
from hwnas.support.cores import cores

FILTERS = ("ACI", "AgACI", "Split", "SplitRecal", "GaussianProcess", "Recall")
REPLAYED = {name: getattr(conformal, name) for name in FILTERS}
REPLAYED["ACI, raw rewards"] = partial(conformal.ACI, standardize=False)
DELTAS = (0.05, 0.1, 0.2, 0.3)
TAU_QUANTILES = (0.2, 0.35, 0.5, 0.7, 0.9)
WARMUP = 100
SCALES = (
    "stored, the default, looks accuracies up where a table has them. small, the default with "
    "--data, trains shrunken spaces on up to 2,000 images. paper trains as the configs do"
)


def summaries(histories):
    return [Tally(history.header, history.trials).summary() for history in histories]


def measured(items, name: str) -> np.ndarray:
    """A stalled run's coverage says nothing, and is NaN."""
    values = [None if name == "coverage" and one.stalled else getattr(one, name) for one in items]
    return np.array(values, dtype=np.float64)


def slashed(values) -> str:
    return " / ".join(f"{value:.3f}" for value in values)


def probe(lab: Lab, family: str, seeds: int):
    """Unfiltered runs. It prints how far their controller climbs."""
    arms = {"NoFilter": {"filter": "NoFilter"}}
    print("Searching with no filter.", flush=True)
    runs = lab.run(f"probe-{family}-{lab.proposer}", lab.macro(family), arms, seeds)["NoFilter"]
    rewards = np.array([measured(run.trials, "reward") for run in runs])
    first, last, best = rewards[:, :WARMUP].mean(), rewards[:, -WARMUP:].mean(), rewards.max()
    print(
        f"{FAMILIES[family]}, tau {lab.tau}. {lab.proposer}'s mean reward climbs from {first:.3f} "
        f"to {last:.3f}: {(last - first) / (best - first):.2f} of the gap to {best:.3f}."
    )
    return runs


def live_runs(lab: Lab, family: str, name: str, seeds: int):
    """A filter's histories, by delta and then by seed."""
    keys = {"filter": name, "gate.tau": lab.tau}
    arms = {f"{name}-{delta}": keys | {"filter.delta": delta} for delta in DELTAS}
    print(f"Running {len(arms) * seeds} searches with {name}.", flush=True)
    return [*lab.run(live_folder(lab, family), lab.macro(family), arms, seeds).values()]


def live_folder(lab: Lab, family: str) -> str:
    return f"E1-{family}-{lab.proposer}-{lab.tau}"


def draw(lab: Lab, name: str) -> None:
    page = report(lab.out / lab.scale / name)
    print(f"Open {page}\nEach of its figures is also an SVG file in {page.with_suffix('')}-figures")


def replays(unfiltered, tau: float | str, name: str, deltas=DELTAS):
    gate = Gate(tau, warmup=WARMUP)
    return [[replay(run, REPLAYED[name](delta), gate) for run in unfiltered] for delta in deltas]


def calibration_cells(name: str, by_delta) -> list[str]:
    if not REPLAYED[name]().delta_is_coverage:
        return [""] * 5
    coverage = np.array([measured(runs, "coverage") for runs in by_delta])
    means = np.nanmean(coverage, axis=1)
    errors = np.abs(means - (1 - np.array(DELTAS)))
    return [
        f"{errors.mean():.3f}", f"{errors.max():.3f}",
        "yes" if (np.diff(means) < 0).all() else "no",
        f"{np.nanstd(coverage, axis=1).max():.3f}", means_of(by_delta, "coverage"),
    ]  # fmt: skip


def means_of(groups, name: str) -> str:
    def cell(runs) -> str:
        stalled = sum(run.stalled for run in runs) if name == "coverage" else 0
        if stalled == len(runs):
            return "stalled"
        return f"{np.nanmean(measured(runs, name)):.3f}" + f" ({stalled} stalled)" * bool(stalled)

    return " / ".join(map(cell, groups))


def calibration(lab: Lab, family: str, seeds: int) -> None:
    unfiltered, rows = summaries(probe(lab, family, seeds)), []
    goals = np.array([summary.best.reward for summary in unfiltered])
    for name in lab.filters or FILTERS:
        by_delta = [*map(summaries, live_runs(lab, family, name, seeds))]
        best = np.array([[summary.best.reward for summary in runs] for runs in by_delta])
        rows.append([
            name, *calibration_cells(name, by_delta), means_of(by_delta, "prune_rate"),
            slashed(best.mean(axis=1)), f"{(best >= goals).sum()} of {best.size}",
        ])  # fmt: skip
    print(f"Each seed's tau: {slashed(measured(by_delta[0], 'tau'))}")
    accuracies = slashed(summary.best.accuracy for summary in unfiltered)
    print(f"Unfiltered, the best rewards are {slashed(goals)}, at accuracies of {accuracies}")
    print(f"Cells list delta = {' / '.join(map(str, DELTAS))}. Coverage should be 1 - delta.")
    header = ["Filter", "Mean error", "Max error", "Monotone", "Max std", "Coverage", "Pruned"]
    print_table([*header, "Best reward", "As good as unfiltered"], rows)
    draw(lab, live_folder(lab, family))


def quality(lab: Lab, family: str, seeds: int) -> None:
    unfiltered, rows = probe(lab, family, seeds), []
    for name in lab.filters or REPLAYED:
        by_delta = replays(unfiltered, lab.tau, name)
        kept = [run.best_kept for runs in by_delta for run in runs]
        error, *_, coverage = calibration_cells(name, by_delta)
        rows.append([
            name, f"{sum(kept)} of {len(kept)}",
            *(means_of(by_delta, m) for m in ("prune_rate", "false_discard_rate", "good_lost")),
            coverage, error,
        ])  # fmt: skip
    below = [np.mean(measured(run.trials[WARMUP:], "reward") < run.tau) for run in by_delta[0]]
    print(f"{np.mean(below):.3f} of later proposals lie below tau; cells list delta {DELTAS}")
    header = ["Filter", "Best kept", "Pruned", "False discard", "Good lost", "Coverage"]
    print_table([*header, "Mean error"], rows)


def tails(lab: Lab, family: str, seeds: int) -> None:
    """By Eq. 7, ACI's excess coverage is its offset's fall over gamma times its evaluations."""
    rows = []
    for proposer, loosened in product(("PaperPPO", "PPO"), (1, 4)):
        keys = {"filter": "NoFilter", "objective.latency_budget_ms": 0.3 * loosened}
        arms = {f"{proposer}-{loosened}": keys | {"objective.memory_budget_kb": 512 * loosened}}
        testbed = replace(lab, proposer=proposer).macro(family)
        [runs] = lab.run(f"tails-{family}", testbed, arms, seeds).values()
        by_delta = replays(runs, lab.tau, "ACI", DELTAS[:2])
        offsets = [
            [[t.bound - t.prediction for t in run.trials if t.bound is not None] for run in group]
            for group in by_delta
        ]
        rows.append([
            proposer, loosened, f"{min(t.reward for run in runs for t in run.trials):.2f}",
            *(slashed(np.mean([o[end] for o in group]) for group in offsets) for end in (0, -1)),
            *(means_of(by_delta, m) for m in ("coverage", "prune_rate")),
        ])  # fmt: skip
    print(f"{FAMILIES[family]}, ACI replayed; cells list delta {DELTAS[:2]}")
    header = ["Proposer", "Budgets times", "Worst reward", "First offset", "Last offset"]
    print_table([*header, "Coverage", "Pruned"], rows)


def thresholds(lab: Lab, family: str, seeds: int) -> None:
    names, rows = lab.filters or ("ACI", "SplitRecal"), []
    arms = {
        f"{name}-{quantile}": {"filter": name, "gate.tau_quantile": quantile}
        for name, quantile in product(names, TAU_QUANTILES)
    }
    runs = lab.run(folder := f"tau-{family}-{lab.proposer}", lab.macro(family), arms, seeds)
    for name in names:
        by_tau = [summaries(runs[f"{name}-{quantile}"]) for quantile in TAU_QUANTILES]
        columns = (means_of(by_tau, m) for m in ("tau", "prune_rate", "coverage"))
        best = (np.mean([summary.best.reward for summary in s]) for s in by_tau)
        rows.append([name, *columns, slashed(best)])
    print(f"{FAMILIES[family]}, delta 0.1; cells list tau at the warm-up's {TAU_QUANTILES}")
    print_table(["Filter", "tau", "Pruned", "Coverage", "Best reward"], rows)
    draw(lab, folder)


def mean_depth(family: str) -> int:
    return {"lenet": 3, "resnet": 14, "mobilenet": 8}[family]


def depths(lab: Lab, family: str, seeds: int) -> None:
    """An audit's stream does not depend on the filter, so it is trained once and replayed."""
    keys = {"proposer": "SequentialPPO", "filter": "NoFilter"}
    keys["max_proposals"] = 150 * mean_depth(family)
    runs = lab.run(f"E3-{family}", lab.layerwise(family), {"audit": keys}, seeds)["audit"]
    filters = {
        "ACI": conformal.ACI,
        "Mondrian": conformal.Mondrian,
        "Mondrian, two bins": lambda: conformal.Mondrian(bins=[mean_depth(family)]),
        "SplitRecal": conformal.SplitRecal,
    }
    rows = []
    for name, kind in filters.items():
        shares = defaultdict(list)
        for run in runs:
            audit = replay(run, kind(), Gate(warmup=WARMUP, audit_rate=1))
            for depth, (share, _) in coverage_by_depth(audit.trials).items():
                shares[depth].append(share)
        means = np.array([np.mean(shares[depth]) for depth in sorted(shares)])
        each = np.mean([np.abs(np.array(values) - 0.9).mean() for values in shares.values()])
        rows.append([name, f"{np.abs(means - 0.9).mean():.3f}", f"{each:.3f}", slashed(means)])
    print(f"{FAMILIES[family]}, target 0.9")
    print_table(["Filter", "Error of the mean", "Mean error a seed", "Coverage by depth"], rows)


def race(lab: Lab, name: str, testbed, arms: dict, budgets, seeds: int) -> None:
    ends = {"max_proposals": None, "max_evaluations": budgets[-1]}
    arms = {arm: {"filter": "NoFilter", **ends, **keys} for arm, keys in arms.items()}
    rows = []
    for arm, runs in lab.run(name, testbed, arms, seeds).items():
        curves = [best_so_far(run.trials) for run in runs]
        best = np.array([[curve[:budget][-1] for budget in budgets] for curve in curves])
        accuracy = np.mean([summary.best.accuracy for summary in summaries(runs)])
        means = (f"{mean:.4f}" for mean in best.mean(axis=0))
        rows.append([arm, *means, f"{best[:, -1].std():.4f}", f"{accuracy:.4f}"])
    print_table([f"{name}: best reward after", *budgets, "Std", "Its accuracy"], rows)


def controllers(lab: Lab, family: str, seeds: int) -> None:
    names, budgets = ["Random", "Evolution", "PaperPPO", "PPO"], (100, 200, 500, 1000)
    if not lab.is_stored(family):
        names.append("Guided")
        budgets = (25, 50, 100, 200) if lab.small and family != "table" else budgets
    testbed = lab.table(None) if family == "table" else lab.macro(family, strong=True)
    arms = {name: {"proposer": name} for name in names}
    race(lab, f"E4-{family}", testbed, arms, budgets, seeds)


def directed(lab: Lab, family: str, seeds: int) -> None:
    period = 1 if not lab.small else 10 if family == "table" else 5
    bound = {"filter": "Normalized", "filter.refit_period": period, "gate.warmup": 40}
    arms = {
        f"{name}-{optimism}": {"proposer": name, "proposer.optimism": optimism, **bound}
        for name, optimism in product(("Acquisition", "MCTS"), ("calibrated", "fixed", "mean"))
    }
    arms["MCTS-unvisited0"] = arms["MCTS-calibrated"] | {"proposer.unvisited": 0.0}
    arms["PPO-terminal"] = {"proposer": "SequentialPPO", "proposer.terminal_only": True}
    arms |= {name: {"proposer": name} for name in ("Random", "Guided")}
    print(f"The surrogate is refitted every {period} evaluations.")
    if family == "table":
        budgets = (50, 100, 200, 300) if lab.small else (100, 200, 500, 1000)
        race(lab, "E5-table", lab.table(30), arms, budgets, seeds)
        return
    config, keys = lab.layerwise(family, strong=True)
    memory_kb, budgets = (12, (40, 60, 80, 100)) if lab.small else (256, (100, 200, 500, 1000))
    keys |= {"objective.memory_budget_kb": memory_kb}
    limited = config, keys | {"limits": {"memory_kb": memory_kb}}
    race(lab, f"E5-{family}", limited, arms, budgets, seeds)
    plain = {"proposer": "SequentialPPO"}
    arms = {"unshaped": plain, "shaped": {**plain, "proposer.beta": 0.1, **bound}}
    steps = [episodes * mean_depth(family) for episodes in ((25, 50) if lab.small else (50, 150))]
    race(lab, f"E5-shaping-{family}", (config, keys), arms, steps, seeds)


EXPERIMENTS = {
    "E1": calibration, "tau": thresholds, "E2": quality, "E3": depths, "E4": controllers,
    "E5": directed, "tails": tails,
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("family", nargs="?", default="lenet", choices=[*FAMILIES, "table"])
    parser.add_argument("--scale", choices=["stored", "small", "paper"], help=SCALES)
    parser.add_argument("--data", help="an .npz file or a folder, in place of the download")
    parser.add_argument("--seeds", type=int, help="default: 3, and 8 for E3")
    parser.add_argument("--tau", type=float, help="default: the median of each run's warm-up")
    parser.add_argument("--proposer", default="PaperPPO", help="of E1, E2 and tau")
    parser.add_argument("--filters", nargs="+", choices=FILTERS, default=(), help="of E1, E2, tau")
    parser.add_argument("--workers", type=int, default=min(cores(), 8), help="searches at once")
    parser.add_argument("--cache_dir", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    args = parser.parse_args()
    if args.family == "table" and args.experiment not in ("E4", "E5"):
        parser.error("only E4 and E5 run on the table")
    if args.scale == "stored" and args.data:
        parser.error("the stored tables read no --data")
    if args.tau is not None and args.experiment not in ("E1", "E2", "tails"):
        parser.error(f"{args.experiment} takes no --tau")
    if args.filters and args.experiment not in ("E1", "E2", "tau"):
        parser.error(f"{args.experiment} takes no --filters")
    if args.proposer != "PaperPPO" and args.experiment not in ("E1", "E2", "tau"):
        parser.error(f"{args.experiment} takes no --proposer")
    data = {args.family: args.data} if args.data else {}
    scale = args.scale or ("small" if data else "stored")
    tau = "auto" if args.tau is None else args.tau
    lab = Lab(args.out, scale, data, args.workers, args.cache_dir, args.proposer, tau, args.filters)
    seeds = args.seeds or (8 if args.experiment == "E3" else 3)
    EXPERIMENTS[args.experiment](lab, args.family, seeds)


if __name__ == "__main__":
    main()
