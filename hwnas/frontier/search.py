"""A tree search that scores each expanded node's children, and may prune among them."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from hwnas.frontier.controllers import Controller
from hwnas.frontier.pruning import Margin, TopK
from hwnas.frontier.tree import Node, State
from hwnas.support.errors import require


class TreeProblem(ABC, Generic[State]):
    """Subclasses set `root`, and `scorer` to a name that changes whenever the scorer does."""

    root: State
    scorer: str
    default_repeats = 1  # the scores averaged for a candidate, unless a search is given a number

    @abstractmethod
    def children(self, state: State) -> Sequence[State]:
        """Empty at a leaf."""

    @abstractmethod
    def score(self, state: State, rng: np.random.Generator) -> float:
        """One noisy, perhaps biased, opinion of a state, from 0 to 1."""

    @abstractmethod
    def verify(self, state: State) -> bool:
        """Whether a state is a solution. It is false for any but a leaf."""

    def score_frontier(
        self, states: Sequence[State], generators: Sequence[Sequence[np.random.Generator]]
    ) -> Sequence[Sequence[float]]:
        """A row of scores for each round, as `generators` has a row with one for each state.
        Override it to score siblings together."""
        return [list(map(self.score, states, row)) for row in generators]

    def calls_per_round(self, candidates: int) -> int:
        """What the budget is charged for one score of each of that many siblings."""
        return candidates


@dataclass
class Trace(Generic[State]):
    """`frontiers` holds each expansion's candidates, and which of them the pruner kept."""

    frontiers: list[tuple[list[Node[State]], list[bool]]] = field(default_factory=list)
    solution: State | None = None
    calls: int = 0  # of the scorer
    verified: int = 0

    @property
    def nodes(self) -> int:
        return sum(sum(kept) for _, kept in self.frontiers)


@dataclass(frozen=True)
class Request(Generic[State]):
    """Score each state once with its generator. With no generators, verify the one state."""

    states: Sequence[State]
    generators: Sequence[np.random.Generator] = ()


def scorer_name(problem: TreeProblem[State], repeats: int) -> str:
    return f"{problem.scorer} (R = {repeats})"


def search(
    problem: TreeProblem[State],
    controller: Controller,
    budget: int,
    pruner: Margin | TopK | None = None,
    repeats: int | None = None,
    seed: int = 0,
) -> Trace[State]:
    """Ends at the first solution, with the tree, or before an expansion would pass `budget` calls
    of the scorer. A candidate's score is the mean of `repeats`, by default the problem's own."""
    repeats = problem.default_repeats if repeats is None else repeats
    trace: Trace[State] = Trace()
    requests = steps(problem, controller, budget, pruner, repeats, seed, trace)
    with suppress(StopIteration):
        request = next(requests)
        while True:
            request = requests.send(_answer(problem, request, repeats))
    return trace


def _answer(problem: TreeProblem[State], request: Request[State], repeats: int) -> list[float]:
    if not request.generators:
        return [problem.verify(request.states[0])]
    count = len(request.states) // repeats
    generators = [request.generators[i * count : (i + 1) * count] for i in range(repeats)]
    rounds = problem.score_frontier(request.states[:count], generators)
    require(
        [len(row) for row in rounds] == [count] * repeats,
        f"score_frontier must return {repeats} rows of {count} scores: a row for each round.",
    )
    return [score for row in rounds for score in row]


def steps(
    problem: TreeProblem[State],
    controller: Controller,
    budget: int,
    pruner: Margin | TopK | None,
    repeats: int,
    seed: int,
    trace: Trace[State],
) -> Generator[Request[State], Sequence[float], None]:
    """`search` for a caller that scores and verifies in its own time, and sends the answers."""
    require(budget > 0 and repeats > 0, "A tree search needs a budget and repeats above 0.")
    if isinstance(pruner, Margin):
        pruner.check(repr(controller), scorer_name(problem, repeats))
    node = root = Node(problem.root, score=1.0)
    while not root.closed:
        node = controller.select(root, node)
        states = problem.children(node.state)
        if not states:
            trace.verified += 1
            if (yield Request([node.state]))[0]:
                trace.solution = node.state
                return
        elif len(states) == 1:  # with nothing to compare it with, it needs no score
            node.children = [Node(states[0], node, 1.0, node.score, 1.0)]
            trace.frontiers.append((node.children, [True]))
        elif trace.calls + (calls := repeats * problem.calls_per_round(len(states))) > budget:
            return
        else:
            trace.calls += calls
            # A node's noise depends on its place alone, so runs that differ in pruning are matched.
            place = [n.parent.children.index(n) + 1 for n in node.lineage() if n.parent]
            generators = np.random.default_rng([seed % 2**32, *place]).spawn(repeats * len(states))
            answers = yield Request([*states] * repeats, generators)
            node.children = _scored(node, states, np.reshape(answers, (repeats, -1)))
            scores = [child.score for child in node.children]
            kept = pruner.keep(scores) if pruner else [True] * len(scores)
            trace.frontiers.append((node.children, kept))
            for child, keep in zip(node.children, kept, strict=True):
                child.closed = not keep
        controller.update(node)
        for ancestor in node.lineage():
            ancestor.closed = not ancestor.open_children


def _scored(parent: Node[State], states: Sequence[State], rounds: np.ndarray) -> list[Node[State]]:
    require(np.isfinite(rounds).all(), "The scorer returned something that is not a finite number.")
    means = rounds.mean(axis=0)
    priors = 1 / (1 + (means > means[:, None]).sum(axis=1)) ** 2  # by rank, to suit any scale
    leads = (rounds == rounds.max(axis=1, keepdims=True)).mean(axis=0)
    columns = (priors / priors.sum()).tolist(), means.tolist(), leads.tolist()
    return [Node(state, parent, *values) for state, *values in zip(states, *columns, strict=True)]
