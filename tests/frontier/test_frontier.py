import json
import math
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwnas import HwnasError
from hwnas.frontier import (
    LATS,
    PUCT,
    UCT,
    BestFirst,
    Levin,
    Margin,
    ToolTree,
    TopK,
    TreeProblem,
    calibrate,
    calibrate_margin,
    deficit,
    eliminate,
    search,
)
from hwnas.frontier.elimination import radius
from hwnas.frontier.tree import Node, uct
from tests.helpers import SERIAL, summary_of
from tools.benchmarks.testbeds import game24

CONTROLLERS = [UCT(), PUCT(), BestFirst(), Levin(), LATS(), ToolTree()]


class Words(TreeProblem):
    root, scorer = "", "fixed"

    def __init__(self, scores, solution):
        self.scores, self.solution = scores, solution

    def children(self, state):
        return [word for word in self.scores if word[:-1] == state]

    def score(self, state, rng):
        return self.scores[state]

    def verify(self, state):
        return state == self.solution


SCORES = {
    "a": 0.875,
    "b": 0.625,
    "c": 0.5,
    "aa": 0.5,
    "ab": 0.25,
    "ba": 0.875,
    "bb": 0.75,
    "ca": 0.5,
    "cb": 0.5,
}


def test_it_needs_no_torch_and_knows_no_networks():
    code = "import sys, hwnas.frontier; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "openai", "hwnas.architecture", "hwnas.spaces"} & set(loaded)


def test_the_rank():
    assert calibrate_margin(np.random.default_rng(0).permutation(60) + 1, 0.95) == 58
    assert calibrate_margin([*range(1, 20), None], 0.95) == 19
    assert calibrate_margin(range(1, 100), 0.07) == 7
    with pytest.warns(UserWarning, match="at least 19 tasks"):
        assert calibrate_margin([*range(18), None], 0.95) == math.inf
    for deficits, coverage in (([1], 1), ([1], 0), ([math.nan], 0.5), ([-1], 0.5)):
        with pytest.raises(HwnasError):
            calibrate_margin(deficits, coverage)


@given(st.lists(st.floats(0, 1), min_size=11, max_size=40), st.sampled_from([0.5, 0.8, 0.9]))
def test_any_one_task_left_out_is_covered_with_chance_q(deficits, q):
    covered = [
        d <= calibrate_margin(deficits[:i] + deficits[i + 1 :], q) for i, d in enumerate(deficits)
    ]
    assert np.mean(covered) >= q


def test_a_deficit_and_its_margin_by_hand():
    problem = Words(SCORES, "bb")
    trace = search(problem, BestFirst(), 100, repeats=2)
    assert (trace.solution, trace.calls, trace.nodes) == ("bb", 14, 7)
    assert deficit(trace, problem.verify) == 0.25
    assert deficit(search(problem, BestFirst(), 5), problem.verify) is None
    margin = calibrate([problem] * 9, BestFirst(), 100, coverage=0.9)
    pruned = search(problem, BestFirst(), 100, margin)
    assert [kept for _, kept in pruned.frontiers] == [
        [True, True, False],
        [True, True],
        [True, True],
    ]
    assert pruned.solution == "bb"  # its gap equals the margin
    assert search(problem, BestFirst(), 100, TopK(1)).solution is None
    assert TopK(2).keep([0.5, 0.9, 0.5, 0.1]) == [True, True, True, False]
    margin.save("margin.json")
    assert Margin.load("margin.json") == margin
    for controller, repeats in ((UCT(), 1), (BestFirst(0.5), 1), (BestFirst(), 2)):
        with pytest.raises(HwnasError, match="was calibrated for BestFirst"):
            search(problem, controller, 100, margin, repeats)


def test_siblings_can_be_scored_together_at_their_own_price():
    class Together(Words):
        default_repeats = 2

        def score_frontier(self, states, generators):
            return [[self.scores[state] + shift for state in states] for shift in (-0.125, 0.125)]

        def calls_per_round(self, candidates):
            return 1

    trace = search(Together(SCORES, "bb"), BestFirst(), 6)
    assert (trace.solution, trace.calls) == ("bb", 6)
    assert [node.score for node in trace.frontiers[0][0]] == [0.875, 0.625, 0.5]
    with pytest.raises(HwnasError, match="3 rows of 3 scores"):
        search(Together(SCORES, "bb"), BestFirst(), 6, repeats=3)


def test_selection_rules_by_hand():
    children = [Node("often", visits=8, total=6.4), Node("once", visits=1, total=0.3)]
    # sqrt(ln 9) = 1.482, so the scores are 0.8 + 0.524c and 0.3 + 1.482c, equal at c = 0.522.
    assert [uct(children, c).state for c in (0.51, 0.53)] == ["often", "once"]

    def expanded(controller):
        trace = search(Words(SCORES, None), controller, 100)
        return [nodes[0].parent.state for nodes, _ in trace.frontiers], trace.verified

    assert expanded(BestFirst()) == expanded(Levin()) == (["", "a", "b", "c"], 6)
    assert expanded(ToolTree(before=0.55, after=0.6)) == (["", "a", "b"], 2)
    assert LATS()._value(Node("", score=0.8, agreement=0.25)) == pytest.approx(0.525)
    assert Levin()._cost(Node("", Node("", Node(""), 0.5), 0.2)) == pytest.approx(30)


def test_the_game_of_24():
    assert len(game24.puzzles()) == 1362
    assert game24.solvable(tuple(map(Fraction, (3, 3, 8, 8))))  # only through fractions


@pytest.mark.parametrize("controller", CONTROLLERS, ids=repr)
def test_a_margin_saves_nodes_and_keeps_solutions(controller):
    games = [game24.Game24(hand, game24.biased_scorer) for hand in game24.puzzles()[::17]]
    margin = calibrate(games[::2], controller, 300, coverage=0.9)
    native, pruned = (
        [search(g, controller, 300, p, seed=i) for i, g in enumerate(games[1::2])]
        for p in (None, margin)
    )
    assert max(trace.calls for trace in native) <= 300
    assert sum(t.nodes for t in pruned) < 0.9 * sum(t.nodes for t in native)
    assert (
        sum(t.solution is not None for t in pruned)
        >= 0.8 * sum(t.solution is not None for t in native)
        > 15
    )


def test_the_radius_by_hand():
    assert radius(5000, 10, 0.05, 1) == pytest.approx(0.0970, abs=1e-4)


@pytest.mark.parametrize(
    ("bias", "epsilon", "left"),
    [(0.05, 0, 1), (0.15, 0, 1), (0.25, 0, 4), (0.4, 0, 4), (0.15, 0.4, 4)],
)
def test_elimination_needs_a_gap_above_4l_plus_epsilon(bias, epsilon, left):
    rng, means = np.random.default_rng(0), [1 - bias, bias, bias, bias]
    kept = eliminate(
        lambda arm: rng.normal(means[arm]), 4, 5000, bias=bias, sigma=1, epsilon=epsilon
    )
    assert (kept[0], len(kept)) == (0, left)


def test_calibration_and_use_on_a_table(cli, refusal, table_csv):
    keys = "--config", "table", f"--space.path={table_csv}", "--proposer=Frontier"
    keys += (
        "--proposer.score_column=accuracy_cheap",
        "--proposer.budget=120",
        "--proposer.repeats=2",
    )
    assert "needs 19 tasks" in refusal("margin", *keys, "--tasks=10")
    status, output, _ = cli("margin", *keys, "--tasks=25", "--coverage=0.9")
    assert status == 0
    assert 0 < Margin.load("margin.json").value < 0.3
    use = "fit", *keys, "--proposer.margin=margin.json"
    status, output, _ = cli(*use, '--limits={"size_kb": 8}', "--run_dir=run")
    assert status == 0
    assert "with 0 branches" not in output
    assert summary_of("run")["best"]["accuracy"] > 0.87
    assert "reached its goal" in cli(*use, "--proposer.goal=0.8")[1]
    assert "was calibrated for UCT" in refusal(*use, "--proposer.controller=Levin")


def test_a_margin_saves_trainings_of_partial_networks(cli):
    keys = (
        "--config",
        "frontier",
        *SERIAL,
        "--space.depths=[2]",
        "--space.kernels=[3]",
        "--trainer.max_epochs=1",
    )
    assert cli("margin", *keys, "--tasks=4", "--coverage=0.5")[0] == 0
    assert (
        json.loads(Path("margin.json").read_text())["scorer"] == "evaluations in Layerwise (R = 1)"
    )
    assert cli("fit", *keys, "--run_dir=native")[0] == 0
    assert cli("fit", *keys, "--run_dir=pruned", "--proposer.margin=margin.json")[0] == 0
    assert summary_of("pruned")["evaluated"] < summary_of("native")["evaluated"] == 3 + 9
