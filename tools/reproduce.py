"""Runs one of the paper's experiments and prints its tables. The same command resumes it.

E1: calibration (Tables 2 and 3), and solution quality.   tau: the sweep of the threshold.
E2: false discards by replay (Table 4).   E3: coverage by depth (Table 5).
E4: controllers (Table 6).   E5: directed search (Table 7), and Eq. 14's shaping.
drift: how soon PPO leaves the region below tau, by its actors and by where tau is placed.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from benchmarks.common import print_table
from benchmarks.testbeds.paper import ACTORS, FAMILIES, Lab

from hwnas import Gate, conformal
from hwnas.reports.curves import best_so_far, coverage_by_depth
from hwnas.runs.summary import Tally
from hwnas.search.replay import replay

FILTERS = ("ACI", "AgACI", "Split", "SplitRecal", "GaussianProcess", "Recall")
REPLAYED = {name: getattr(conformal, name) for name in FILTERS}
REPLAYED["ACI, raw rewards"] = partial(conformal.ACI, standardize=False)
DELTAS = (0.05, 0.1, 0.2, 0.3)
TAU_QUANTILES = (0.2, 0.35, 0.5, 0.7, 0.9)
WARMUP = 100


def summaries(histories):
    return [Tally(history.header, history.trials).summary() for history in histories]


def measured(items, name: str) -> np.ndarray:
    return np.array([getattr(item, name) for item in items], dtype=np.float64)


def slashed(values) -> str:
    return " / ".join(f"{value:.3f}" for value in values)


def probe(lab: Lab, family: str, seeds: int):
    """Unfiltered runs, and the rewards of their warm-ups, among which tau is placed."""
    arms = {"NoFilter": {"filter": "NoFilter"}}
    runs = lab.run(f"probe-{family}-{lab.actors}", lab.macro(family), arms, seeds)["NoFilter"]
    return runs, [trial.reward for run in runs for trial in run.trials[:WARMUP]]


def placed(lab: Lab, family: str, seeds: int):
    unfiltered, rewards = probe(lab, family, seeds)
    tau = round(float(np.quantile(rewards, lab.tau_quantile)), 4)
    print(f"{FAMILIES[family]}, {lab.actors} actors, tau {tau}; each cell lists delta {DELTAS}")
    return unfiltered, tau


def live_runs(lab: Lab, family: str, tau: float, name: str, seeds: int):
    """A filter's summaries, by delta and then by seed."""
    arms = {f"{name}-{d}": {"filter": name, "filter.delta": d, "gate.tau": tau} for d in DELTAS}
    runs = lab.run(f"E1-{family}-{lab.actors}-tau{tau}", lab.macro(family), arms, seeds)
    return [summaries(histories) for histories in runs.values()]


def replays(unfiltered, tau: float, name: str, deltas=DELTAS):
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
        f"{np.nanstd(coverage, axis=1).max():.3f}", slashed(means),
    ]  # fmt: skip


def means_of(groups, name: str) -> str:
    return slashed(np.nanmean(measured(runs, name)) for runs in groups)


def calibration(lab: Lab, family: str, seeds: int) -> None:
    (unfiltered, tau), rows = placed(lab, family, seeds), []
    goals = np.array([s.best.reward for s in summaries(unfiltered)])
    for name in FILTERS:
        by_delta = live_runs(lab, family, tau, name, seeds)
        gaps = np.array([[s.best.reward for s in runs] for runs in by_delta]) - goals
        rows.append([
            name, *calibration_cells(name, by_delta), means_of(by_delta, "prune_rate"),
            f"{(gaps >= 0).sum()} of {gaps.size}", f"{gaps.mean():+.4f}",
        ])  # fmt: skip
    header = ["Filter", "Mean error", "Max error", "Monotone", "Max std", "Coverage", "Pruned"]
    print_table([*header, "As good as unfiltered", "Best reward, less unfiltered"], rows)


def quality(lab: Lab, family: str, seeds: int) -> None:
    (unfiltered, tau), rows = placed(lab, family, seeds), []
    for name in REPLAYED:
        by_delta = replays(unfiltered, tau, name)
        kept = [run.best_kept for runs in by_delta for run in runs]
        error, *_, coverage = calibration_cells(name, by_delta)
        rows.append([
            name, f"{sum(kept)} of {len(kept)}",
            *(means_of(by_delta, m) for m in ("prune_rate", "false_discard_rate", "good_lost")),
            coverage, error,
        ])  # fmt: skip
    header = ["Filter", "Best kept", "Pruned", "False discard", "Good lost", "Coverage"]
    print_table([*header, "Mean error"], rows)


def drift(lab: Lab, family: str, seeds: int) -> None:
    rows = []
    for actors in ACTORS:
        unfiltered, _ = probe(replace(lab, actors=actors), family, seeds)
        rewards = np.array([measured(run.trials, "reward") for run in unfiltered])
        parts = rewards[:, :WARMUP], rewards[:, 2 * WARMUP : 3 * WARMUP], rewards[:, -WARMUP:]
        for place, among in (("warm-up", parts[0]), ("whole run", rewards)):
            tau = round(float(np.quantile(among, lab.tau_quantile)), 4)
            runs = replays(unfiltered, tau, "ACI", [0.1])
            rows.append([
                actors, slashed(part.mean() for part in parts), place, tau,
                slashed((part < tau).mean() for part in parts),
                *(means_of(runs, m) for m in ("prune_rate", "false_discard_rate", "coverage")),
            ])  # fmt: skip
    print(f"{FAMILIES[family]}; cells list the first, third and last {WARMUP} proposals")
    header = ["Actors", "Mean reward", "tau among", "tau", "Share below it"]
    print_table([*header, "ACI's replay: pruned", "False discard", "Coverage"], rows)


def thresholds(lab: Lab, family: str, seeds: int) -> None:
    taus = np.quantile(probe(lab, family, seeds)[1], TAU_QUANTILES).round(4).tolist()
    names = ("ACI", "SplitRecal")
    arms = {f"{n}-{tau}": {"filter": n, "gate.tau": tau} for n, tau in product(names, taus)}
    runs, rows = lab.run(f"tau-{family}-{lab.actors}", lab.macro(family), arms, seeds), []
    for name in names:
        by_tau = [summaries(runs[f"{name}-{tau}"]) for tau in taus]
        columns = (means_of(by_tau, m) for m in ("prune_rate", "coverage"))
        best = (np.mean([summary.best.reward for summary in s]) for s in by_tau)
        rows.append([name, *columns, slashed(best)])
    print(f"{FAMILIES[family]}, delta 0.1; each cell lists tau {taus}, quantiles {TAU_QUANTILES}")
    print_table(["Filter", "Pruned", "Coverage", "Best reward"], rows)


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
    arms = {name: {"proposer": name} for name in ("Random", "Evolution", "PPO", "Guided")}
    if family == "table":
        race(lab, "E4-table", lab.table(None), arms, (100, 200, 500, 1000), seeds)
    else:
        budgets = (25, 50, 100, 200) if lab.small else (100, 200, 500, 1000)
        race(lab, f"E4-{family}", lab.macro(family, strong=True), arms, budgets, seeds)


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
    "E5": directed, "drift": drift,
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("family", nargs="?", default="lenet", choices=[*FAMILIES, "table"])
    parser.add_argument("--scale", choices=["small", "paper"], default="small")
    parser.add_argument("--data", help="an .npz file or a folder, in place of the download")
    parser.add_argument("--seeds", type=int, help="default: 3, and 8 for E3")
    parser.add_argument(
        "--tau_quantile", type=float, default=0.35, help="of the probe runs' warm-up rewards"
    )
    parser.add_argument("--actors", choices=ACTORS, default="hidden", help="of the macro PPO")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cache_dir", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    args = parser.parse_args()
    if args.family == "table" and args.experiment not in ("E4", "E5"):
        parser.error("only E4 and E5 run on the table")
    data = {args.family: args.data} if args.data else {}
    lab = Lab(
        args.out, args.scale == "small", data, args.workers, args.cache_dir, args.tau_quantile,
        args.actors,
    )  # fmt: skip
    seeds = args.seeds or (8 if args.experiment == "E3" else 3)
    EXPERIMENTS[args.experiment](lab, args.family, seeds)


if __name__ == "__main__":
    main()
