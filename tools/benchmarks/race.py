"""`Race` against other stoppers, on NAS-Bench-201's 12-epoch column and on recorded curves.

    tools/bench race losses    the good candidates that each stops, on the same random proposals
    tools/bench race costs     the training that `Guided` with `Race` needs to match its best peer

NAS-Bench-201 has one rung, which costs 0.06 of a training on top of that training. The recorded
curves, from `tools/bench record_curves`, have rungs at 1, 2 and 4 of their 8 epochs.

`losses` gives each stopper 300 proposals, or all 64 recorded ones. A good candidate reaches the
table's 80th percentile ("fixed"), which only `Race` is told, or is among the best three so far
("top"). Losses count from the sixth proposal. The cost is a share of training all to their end.
Optuna's pruners have their defaults, and Hyperband the range of the curves.

`costs` gives each searcher a budget of whole trainings. On the recorded curves, scouting sees the
first rung of all 64 rows within that budget.

`Race`'s priors were chosen on NAS-Bench-201's CIFAR-10 and on TrashNet. Its caution and the
scouting were developed on all four sets, so none is an independent test of those.

Results are kept under --out, so an interrupted run goes on where it stopped.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import optuna

from hwnas import Gate, Search
from hwnas.conformal import NoFilter
from hwnas.proposers import Guided, Proposer
from hwnas.spaces import Table
from hwnas.stoppers import Halving, NoStopper, Race
from hwnas.trials.course import Course
from hwnas.trials.trial import key_of

from .common import data_file, half_width, parser_for, print_table, resumable_map
from .record_curves import DATA, EPOCHS, curves_file

TABLES = ("nb201_cifar10", "nb201_cifar100", *DATA)
PROPOSALS, WARMUP, TOP_K, PERCENTILE = 300, 5, 3, 80
STOPPERS = {
    "Race 0.1": lambda: Race(0.1),
    "Race 0.2": lambda: Race(0.2),
    "Halving": Halving,
    "none": NoStopper,
}
PRUNERS = {
    "Median": lambda course: optuna.pruners.MedianPruner(),
    "Hyperband": lambda course: optuna.pruners.HyperbandPruner(course.pauses[0], course.length),
}
JUDGED = ("Race 0.1", "Race 0.2", "Halving", "Median", "Hyperband")
OURS, UNSCOUTED = "Guided, Race 0.1", "Guided without scouting, Race 0.1"
SEARCHERS = ("Random, Halving", "TPE, Hyperband", "Guided, none", UNSCOUTED, OURS)


class Curves:
    """A table's rows with their scores, and what each stage of a training costs."""

    def __init__(self, name: str) -> None:
        is_recorded = name in DATA
        self.table = (
            Table(str(curves_file(name)), epochs=EPOCHS)
            if is_recorded
            else Table(str(data_file(f"tables/{name}.csv")), epochs=200)
        )
        self.lookup, self.rows = self.table.lookup(rungs=True), list(self.table.leaves())
        # NAS-Bench-201's 12 epochs are a training of their own, and the 200 begin again.
        pauses = self.lookup.course.pauses
        self.course = Course(pauses, EPOCHS) if is_recorded else Course(pauses, 200, apart=True)
        self.budget = 15 if is_recorded else 50

    def train(self, knobs, should_stop) -> tuple[float, bool, float]:
        """The final accuracy, whether it was reached, and the cost."""
        key, passed = key_of(knobs), []
        for step, scores in self.lookup.rungs.items() if should_stop else ():
            passed.append(step)
            if should_stop(step, scores[key]):
                return self.lookup.scores[key], False, self.course.cost(passed, stopped=True)
        return self.lookup.scores[key], True, self.course.cost(passed, stopped=False)

    def shuffled(self, seed: int) -> list:
        return [self.rows[i] for i in np.random.default_rng(seed).permutation(len(self.rows))]


curves_of = cache(Curves)


class InTurn(Proposer):
    def __init__(self, rows) -> None:
        self._rows, self._count = rows, 0

    def ask(self, rng):
        return self._rows[self._count] if self._count < len(self._rows) else None

    def note(self, knobs) -> None:
        self._count += 1


def with_hwnas(curves: Curves, proposer: str, stopper: str, seed: int, tau=None) -> Iterator:
    search = Search(
        curves.table,
        proposer=InTurn(curves.shuffled(seed))
        if proposer == "Random"
        else Guided(scouting=None if proposer == "Guided" else 0),
        filter=NoFilter(),
        gate=Gate() if tau is None else Gate(tau),
        stopper=STOPPERS[stopper](),
        seed=seed,
    )
    for trial in search:
        report = None if stopper == "none" else lambda *rung, t=trial: search.report(t, *rung)
        yield (ending := curves.train(trial.knobs, report))
        search.tell(trial, ending[0])


def with_optuna(curves: Curves, proposer: str, pruner: str, seed: int, tau=None) -> Iterator:
    """What TPE repeats, or proposes outside the table, becomes the nearest untried row."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=f"seed {seed}",  # Hyperband draws its brackets from it
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=PRUNERS[pruner](curves.course),
    )
    knobs, rows = curves.table.knobs, curves.shuffled(seed)
    space = {knob.name: optuna.distributions.CategoricalDistribution(knob.values) for knob in knobs}
    cells, taken = np.array([key_of(row) for row in rows]), np.zeros(len(rows))
    for index in range(len(rows)):
        trial = study.ask(space if proposer == "TPE" else None)
        if proposer == "TPE":
            index = ((cells != [trial.params[name] for name in space]).sum(1) + taken).argmin()
            taken[index] = np.inf
            if trial.params != rows[index]:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                study.enqueue_trial(dict(rows[index]))
                trial = study.ask(space)

        def should_stop(step: int, score: float, trial=trial) -> bool:
            trial.report(score, step)
            return trial.should_prune()

        yield (ending := curves.train(rows[index], should_stop))
        if ending[1]:
            study.tell(trial, ending[0])
        else:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)


def trainings(name: str, proposer: str, stopper: str, seed: int, tau=None) -> Iterator:
    run = with_optuna if stopper in PRUNERS else with_hwnas
    return run(curves_of(name), proposer, stopper, seed, tau)


def losses(name: str, threshold: str, stopper: str, seed: int) -> tuple[float, float, float]:
    """After the warm-up: the good candidates, and those of them stopped. Then the mean cost."""
    tau = None
    if threshold == "fixed":
        tau = float(np.percentile([*curves_of(name).lookup.scores.values()], PERCENTILE))
    stream = zip(trainings(name, "Random", stopper, seed, tau), range(PROPOSALS), strict=False)
    finals, reached, costs = np.array([ending for ending, _ in stream]).T
    later = range(WARMUP, len(finals))
    good = [i for i in later if finals[i] >= (tau or np.sort(finals[:i])[-TOP_K])]
    return len(good), float(len(good) - reached[good].sum()), float(costs.mean())


def progress(name: str, searcher: str, seed: int) -> list[tuple[float, float]]:
    """The cost so far and the accuracy, at each training that ends within the budget."""
    spent, points = 0.0, []
    for final, reached, cost in trainings(name, *searcher.split(", "), seed):
        if (spent := spent + cost) > curves_of(name).budget:
            break
        points += [(spent, final)] * reached
    return points


def print_losses(args: argparse.Namespace) -> None:
    cases = [(name, threshold) for name in args.tables for threshold in ("fixed", "top")]
    jobs = [(*case, s, seed) for case in cases for s in JUDGED for seed in range(args.seeds)]
    results = resumable_map(losses, jobs, args.out / "losses.jsonl", args.workers)
    rows = []
    for case in cases:
        rows.append([*case])
        for stopper in JUDGED:
            good, lost, cost = np.array([results[*case, stopper, n] for n in range(args.seeds)]).T
            share = lost.sum() / good.sum()
            spread = half_width((lost - share * good) / good.mean())  # of a ratio of totals
            rows[-1].append(f"{100 * share:.1f} ± {100 * spread:.1f} / {100 * cost.mean():.0f}")
        rows[-1].insert(2, f"{good.mean():.0f}")
    print_table(["Lost / cost, %", "tau", "Good", *JUDGED], rows)


def print_costs(args: argparse.Namespace) -> None:
    jobs = [(n, s, seed) for n in args.tables for s in SEARCHERS for seed in range(args.seeds)]
    results = resumable_map(progress, jobs, args.out / "costs.jsonl", args.workers)
    rows = []
    for name in args.tables:
        grid = np.linspace(0, budget := curves_of(name).budget, 10 * budget + 1)
        best = {
            searcher: 100
            * np.array([_best(results[name, searcher, n], grid) for n in range(args.seeds)])
            for searcher in SEARCHERS
        }
        means = {searcher: runs.mean(axis=0) for searcher, runs in best.items()}
        peer = max(SEARCHERS[:3], key=lambda searcher: means[searcher][-1])
        theirs, ours = (grid[means[s] >= means[peer][-1] - 1e-9] for s in (peer, OURS))
        ends = [
            f"{runs[:, -1].mean():.2f} ± {half_width(runs[:, -1]):.2f}" for runs in best.values()
        ]
        share = f"{ours[0] / theirs[0]:.2f}" if len(ours) else f"over {budget / theirs[0]:.2f}"
        rows.append([name, budget, *ends, share])
    print_table(["Table", "Budget", *SEARCHERS, "Cost to match the best peer"], rows)


def _best(points: list, grid: np.ndarray) -> list[float]:
    return [max((final for spent, final in points if spent <= cost), default=0) for cost in grid]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["losses", "costs"])
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/bench_race"))
    args = parser.parse_args()
    (print_losses if args.action == "losses" else print_costs)(args)


if __name__ == "__main__":
    main()
