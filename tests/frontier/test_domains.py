"""The benchmark domains' verifiers and oracles, against brute force and worked values."""

from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from hwnas.frontier import BestFirst, Margin, TreeProblem
from tools.benchmarks import domains
from tools.benchmarks import tsp as tsp_benchmark
from tools.benchmarks.testbeds import blocksworld, optimal_tour, replicates, tsp

seeds = st.integers(0, 2**32 - 1)


def reaches_a_solution(problem, state):
    """Checks the oracle at every node, against a walk of the whole tree."""
    below = [reaches_a_solution(problem, child) for child in problem.children(state)]
    found = any(below) or problem.verify(state)
    assert problem.solvable(state) == found
    return found


def test_the_arrangements_of_blocks_are_the_sums_of_lah_numbers():
    assert [len(blocksworld.worlds(n)) for n in range(1, 6)] == [1, 3, 13, 73, 501]


def test_the_sussman_anomaly_takes_six_actions():
    (a, b, c), table, hand = range(3), blocksworld.TABLE, blocksworld.HAND
    plan = (
        (table, table, a),
        (table, table, hand),
        (table, table, table),
        (table, hand, table),
        (table, c, table),
        (hand, c, table),
        (b, c, table),
    )
    problem = blocksworld.Blocksworld(plan[0], plan[-1])
    assert (problem.distances[plan[0]], problem.limit) == (6, 8)
    assert problem.verify(plan)
    too_long = (*plan[:2], *plan[:2], *plan)
    for wrong in (plan[:-1], plan[1:], plan[:3] + plan[4:], too_long):
        assert not problem.verify(wrong)
    # Stacking B on C at once gains a fact of the goal, and leaves no solution in reach.
    assert not problem.solvable((plan[0], (table, hand, a), (table, c, a)))


@given(st.lists(st.integers(0, 72), min_size=2, max_size=2, unique=True))
def test_the_blocks_oracle_is_exact(pair):
    problem = blocksworld.Blocksworld(*(blocksworld.worlds(4)[i] for i in pair))
    assert reaches_a_solution(problem, problem.root)


@given(seeds, st.integers(3, 8), st.booleans())
def test_the_optimal_tour_against_brute_force(seed, cities, clustered):
    rng = np.random.default_rng(seed)
    points = rng.random((cities, 2)) + 5 * clustered * (np.arange(cities) % 2)[:, None]
    distances = cdist(points, points)
    tour = optimal_tour.optimal_tour(distances)
    every = np.array([(0, *rest) for rest in permutations(range(1, cities))])
    assert sorted(tour) == [*range(cities)]
    assert distances[tour, np.roll(tour, 1)].sum() == pytest.approx(
        distances[every, np.roll(every, 1, axis=1)].sum(axis=1).min()
    )


def test_a_tour_that_the_relaxation_cannot_find():
    """The Petersen graph has a fractional tour of length 10, but a real one needs another edge."""
    distances = np.full((10, 10), 2.0)
    for i in range(5):
        for a, b in ((i, (i + 1) % 5), (i, i + 5), (i + 5, (i + 2) % 5 + 5)):
            distances[a, b] = distances[b, a] = 1
    tour = optimal_tour.optimal_tour(distances)
    assert (len(set(tour)), distances[tour, np.roll(tour, 1)].sum()) == (10, 11)


def test_fifty_cities_their_oracle_and_their_strata():
    points, tour = tsp.instance(np.random.default_rng(0))
    problem = tsp.Tour(points, tour, open_cities=5)
    assert reaches_a_solution(problem, problem.root)
    assert not problem.verify((*tour[:-1], tour[-2]))
    frontiers = [*problem.reference_frontiers()]
    assert len(frontiers) == 41
    for (routes, control), (here, right) in zip(frontiers, pairwise(tour[1:]), strict=False):
        steps = [np.hypot(*points[route[-1]] - points[here]) for route in routes]
        assert (len(set(routes)), routes[0][-2:]) == (8, (here, right))
        assert control == (np.argmin(steps) == 0)
    assert {control for _, control in frontiers} == {True, False}


def test_the_jackknife_of_a_mean_is_its_t_interval():
    # The deviation is 0.1, and t is 4.303 at two degrees of freedom: 4.303 * 0.1 / sqrt(3).
    assert replicates.estimate(np.mean, np.array([0.4, 0.5, 0.6])) == "50.0 ± 24.8"


def test_a_margin_on_reference_paths_by_hand():
    tasks = np.array([[[[0.5, 0.75], [0.5, 0.25]], [[0.25, 0.75], [1, 0]], [[1, 0], [1, 0]]]])
    assert tsp_benchmark.deficits(tasks).tolist() == [[0.25, 0.5, 0]]
    margin, kept = tsp_benchmark.kept_by_margins(tasks, tasks, 0.5)
    assert (margin, kept[..., 0].all(axis=-1).tolist()) == (0.25, [[True, False, True]])


class Detour(TreeProblem):
    """The native search ends at "aa". Only the oracle knows of "ba"."""

    root, scorer = "", "fixed"

    def children(self, state):
        return [state + letter for letter in "ab"] if len(state) < 2 else []

    def score(self, state, rng):
        return {"a": 0.75, "b": 0.625, "aa": 0.75, "ab": 1, "ba": 0.25, "bb": 1}[state]

    def verify(self, state):
        return state in ("aa", "ba")

    def solvable(self, state):
        return not state.endswith("b") or state == "b"


def test_survival_and_savings_by_hand():
    margins = [Margin(v, 0.5, 1, repr(BestFirst()), "fixed (R = 1)") for v in (0.25, 0.125)]
    found = domains.held_out(Detour(), 0, BestFirst(), margins)
    assert found["covered"] == found["alive"] == [True, True, False, True]
    results = np.array(found["results"])[:, 0]
    assert results.tolist() == [[1, 4, 4, 1], [1, 4, 4, 1], [0, 6, 4, 1], [1, 4, 4, 1]]
    native, pruned = np.array(
        [[[[[1, 40, 0, 1]], [[0, 100, 0, 0]]]], [[[[1, 30, 0, 1]], [[1, 40, 0, 1]]]]]
    )
    saved = domains.saved
    assert (saved(1)(native, pruned), saved(1, uncensored=True)(native, pruned)) == (0.5, 0.25)
