"""How much sooner many workers end a search, on a simulated clock, and that its trials stay alike.

The real loop, speculation and scheduler run, and their own CPU time passes on that clock too. A
training takes a log-normal time with a median of 30 s, and a score of cached weights 1 s. Scores
are looked up, and the cache starts empty.

`resnet` is the paper's stored family, whose bit-widths share a training. It wastes little, because
a search trains most of its 160 topologies sooner or later. `table` is NAS-Bench-Macro, in which
each row is a training. "Wasted" is the share of evaluations that no trial took. `Evolution` gains
least, since each child depends on the results just before it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hwnas import Accuracy, Gate, conformal, proposers
from hwnas.objectives import HardwareReward
from hwnas.proposers.problem import Problem
from hwnas.runs.identity import digest
from hwnas.search.budget import Budget
from hwnas.search.driver import drive
from hwnas.search.loop import Loop
from hwnas.spaces import ResNet
from hwnas.targets import Analytical
from hwnas.trials.evaluator import Evaluator
from hwnas.trials.trial import Outcome, key_of

from .common import TABLES, parser_for, print_table, resumable_map, shared_table
from .testbeds.simulated_workers import SimulatedWorkers
from .testbeds.stored_families import StoredResNet, accuracies

FILTERS = ("Split", "SplitRecal", "ACI", "AgACI", "Normalized", "Mondrian", "GaussianProcess")
SEARCHES = [  # the testbed, the proposer, the filter and the proposals
    *(("resnet", "PaperPPO", name, 1000) for name in FILTERS),
    *(("resnet", name, "ACI", 1000) for name in ("PPO", "Random", "Evolution")),
    *(("table", name, "ACI", 500) for name in ("PPO", "SequentialPPO", "Random", "Evolution")),
    *(("table", name, "Normalized", 120) for name in ("shaped", "Acquisition", "MCTS")),
]


class StoredTrainings(Evaluator):
    """Looks scores up, and says what a cache that began empty would have had to train."""

    def __init__(self, scores) -> None:
        self._scores, self._trained = scores, set()

    def shared_work(self, candidate):
        return candidate.architecture.topology if candidate.architecture else candidate.key

    def evaluate(self, candidate, threads):
        is_cached = (training := self.shared_work(candidate)) in self._trained
        self._trained.add(training)
        return Outcome(self._scores[key_of(candidate.knobs)], cached=is_cached)


def simulate(testbed: str, proposer: str, filter: str, proposals: int, workers: int, seed: int):
    if testbed == "resnet":
        problem = Problem(ResNet(), HardwareReward(), None, Analytical(), StoredResNet.task)
        scores = accuracies("resnet")
    else:
        problem = Problem(table := shared_table(TABLES[0]), Accuracy())
        scores = table.known_scores()
    made = (
        proposers.SequentialPPO(beta=0.1)
        if proposer == "shaped"
        else getattr(proposers, proposer)()
    )
    # As in their configs, the directed searches refit after every result.
    bounds = getattr(conformal, filter)(**{"refit_period": 1} if made.directed else {})
    gate = Gate(warmup=40 if made.directed else 100)
    loop = Loop(problem, made, bounds, gate, seed, Budget(proposals))
    (pool := SimulatedWorkers(workers, timed=True)).start(StoredTrainings(scores))
    drive(loop, pool)
    summary = loop.summary()
    return {
        "seconds": pool.now,
        "trials": digest([repr(vars(replace(trial, seconds=0))) for trial in loop.trials]),
        "pruned": summary.prune_rate,
        "wasted": summary.wasted / pool.evaluations,
        "stalled": summary.stalled,
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[8], help="workers, against one")
    parser.add_argument("--only", nargs="+", help="testbeds, proposers or filters")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2, help="processes that simulate")
    parser.add_argument("--out", type=Path, default=Path("runs/bench_workers.jsonl"))
    args = parser.parse_args()
    searches = [one for one in SEARCHES if not args.only or {*one} & {*args.only}]
    seeds, rows = range(args.seeds), []
    jobs = [(*one, size, seed) for one in searches for size in (1, *args.sizes) for seed in seeds]
    results = resumable_map(simulate, jobs, args.out, args.workers)
    for search in searches:
        for size in args.sizes:
            pairs = [(results[*search, 1, seed], results[*search, size, seed]) for seed in seeds]
            is_alike = all(one["trials"] == many["trials"] for one, many in pairs)
            sooner = np.mean([one["seconds"] / many["seconds"] for one, many in pairs])
            pruned, wasted = (np.mean([many[k] for _, many in pairs]) for k in ("pruned", "wasted"))
            stalls = ", stalled" * any(many["stalled"] for _, many in pairs)
            figures = f"{pruned:.0%}{stalls}", f"{sooner:.1f}", f"{wasted:.0%}"
            rows.append([*search, size, "yes" if is_alike else "NO", *figures])
    header = ["Testbed", "Proposer", "Filter", "Proposals", "Workers", "Same trials", "Pruned"]
    print_table([*header, "Times as soon", "Wasted"], rows)


if __name__ == "__main__":
    main()
