"""The searchers that `Guided` is compared with, on a table under one cost limit.

None is charged for a repeat or for a row over the limit, and none is told such a row's accuracy.
"""

import warnings
from collections import deque
from statistics import median

import numpy as np

from hwnas.spaces import Table

MAX_OPTUNA_TRIALS = 3  # times the budget; what is left of the budget then goes to random rows


class OutOfBudgetError(Exception):
    pass


class Oracle:
    def __init__(self, table: Table, cost: str, limit: float, budget: int) -> None:
        self.table, self.cost, self.limit, self.budget = table, cost, limit, budget
        self.paid: dict[tuple, float] = {}

    def excess(self, knobs) -> float:
        return self.table.costs(knobs)[self.cost] / self.limit - 1

    def __call__(self, knobs) -> float | None:
        if self.excess(knobs) > 0:
            return None
        row = tuple(knobs.values())
        self.paid[row] = self.table.known_scores()[row]
        if len(self.paid) == self.budget:
            raise OutOfBudgetError
        return self.paid[row]

    def draw(self, rng):
        while (accuracy := self(knobs := self.table.sample(rng))) is None:
            pass
        return accuracy, knobs


def random_search(oracle: Oracle, rng) -> None:
    while True:
        oracle.draw(rng)


def evolution(oracle: Oracle, rng, population=20, tournament=5) -> None:
    members = deque((oracle.draw(rng) for _ in range(population)), maxlen=population)
    while True:
        _, parent = max(
            (members[i] for i in rng.permutation(population)[:tournament]), key=lambda m: m[0]
        )
        if (accuracy := oracle(child := oracle.table.mutate(parent, rng))) is not None:
            members.append((accuracy, child))


def local_search(oracle: Oracle, rng, starts=10) -> None:
    """First improvement from the best of a few random rows, with a restart at each local peak."""
    while True:
        best, knobs = max((oracle.draw(rng) for _ in range(starts)), key=lambda m: m[0])
        untried = oracle.table.changes(knobs)
        while untried:
            name, value = untried.pop(rng.integers(len(untried)))
            neighbour = oracle.table.complete({**knobs, name: value}, rng)
            if (accuracy := oracle(neighbour)) is not None and accuracy > best:
                best, knobs = accuracy, neighbour
                untried = oracle.table.changes(knobs)


def _optuna(oracle: Oracle, rng, sampler_name: str, repair: bool) -> None:
    """Each trial carries its cost as a constraint, and a row over the limit is told as the median
    result. With `repair`, such a row and any repeat become the nearest untried row that fits."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    sampler = getattr(optuna.samplers, sampler_name)(seed=int(rng.integers(2**31)))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    table = oracle.table
    space = {k.name: optuna.distributions.CategoricalDistribution(k.values) for k in table.knobs}
    fitting = [leaf for leaf in table.leaves() if oracle.excess(leaf) <= 0]
    rng.shuffle(fitting)
    cells, taken = np.array([list(leaf.values()) for leaf in fitting]), np.zeros(len(fitting))
    for knobs in fitting[:10]:  # the samplers' own number of start-up trials, all feasible
        study.enqueue_trial(dict(knobs))
    for _ in range(MAX_OPTUNA_TRIALS * oracle.budget):
        trial = study.ask(space)
        knobs = {name: trial.params[name] for name in space}
        if repair:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            nearest = ((cells != list(knobs.values())).sum(axis=1) + taken).argmin()
            taken[nearest], knobs = np.inf, dict(fitting[nearest])
            study.add_trial(
                optuna.create_trial(params=knobs, distributions=space, value=oracle(knobs))
            )
            continue
        trial.set_constraint("limit", float(np.log1p(oracle.excess(knobs))))
        accuracy = oracle(knobs)
        study.tell(trial, median(oracle.paid.values()) if accuracy is None else accuracy)
    random_search(oracle, rng)


PEERS = {
    "random": random_search,
    "evolution": evolution,
    "local search": local_search,
    "TPE": lambda oracle, rng: _optuna(oracle, rng, "TPESampler", repair=False),
    "TPE, repaired": lambda oracle, rng: _optuna(oracle, rng, "TPESampler", repair=True),
    "GP": lambda oracle, rng: _optuna(oracle, rng, "GPSampler", repair=False),
    "GP, repaired": lambda oracle, rng: _optuna(oracle, rng, "GPSampler", repair=True),
}


def accuracies(name: str, oracle: Oracle, seed: int) -> list[float]:
    """The accuracies that a peer pays for, in order."""
    try:
        PEERS[name](oracle, np.random.default_rng(seed))
    except OutOfBudgetError:
        return list(oracle.paid.values())
    raise AssertionError("every peer runs until its budget is spent")
