"""A tree search that scores each expanded node's children, and may prune among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from hwnas.frontier.controllers import Controller
from hwnas.frontier.pruning import Margin, TopK
from hwnas.frontier.tree import Node, State
from hwnas.support.errors import require


class TreeProblem(ABC, Generic[State]):
    """A tree to search. Subclasses set `root`, and a name `scorer` that changes with the scorer.

    Attributes:
        default_repeats: The number of scores averaged for a candidate, unless a search is given
            `repeats`.
    """

    root: State
    scorer: str
    default_repeats = 1  # the scores averaged for a candidate, unless a search is given a number

    @abstractmethod
    def children(self, state: State) -> Sequence[State]:
        """The states one step further on. A leaf has none."""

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
    """What a search did.

    Attributes:
        solution: The solution that it found, or None.
        calls, verified, nodes: The numbers of scorer calls, of leaves verified, and of candidates
            kept.
        frontiers: Each expansion's candidates, and which of them were kept.
    """

    frontiers: list[tuple[list[Node[State]], list[bool]]] = field(default_factory=list)
    solution: State | None = None
    calls: int = 0  # of the scorer
    verified: int = 0

    @property
    def nodes(self) -> int:
        return sum(sum(kept) for _, kept in self.frontiers)


@dataclass
class Scoring(Generic[State]):
    """Asks for a row of `scores` for each row of `generators`, with a column for each state."""

    states: Sequence[State]
    generators: Sequence[Sequence[np.random.Generator]]
    scores: Sequence[Sequence[float]] = ()


@dataclass
class Verification(Generic[State]):
    """Asks whether a leaf is a solution."""

    state: State
    is_solution: bool = False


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
    """Searches a tree until the first solution, until the tree is exhausted, or until an expansion
    would exceed `budget` calls of the scorer. A candidate's score is the mean of `repeats` scores,
    by default the problem's `default_repeats`. A lone child is not scored."""
    repeats = problem.default_repeats if repeats is None else repeats
    trace: Trace[State] = Trace()
    for request in steps(problem, controller, budget, pruner, repeats, seed, trace):
        if isinstance(request, Scoring):
            request.scores = problem.score_frontier(request.states, request.generators)
        else:
            request.is_solution = problem.verify(request.state)
    return trace


def steps(
    problem: TreeProblem[State],
    controller: Controller,
    budget: int,
    pruner: Margin | TopK | None,
    repeats: int,
    seed: int,
    trace: Trace[State],
) -> Iterator[Scoring[State] | Verification[State]]:
    """The search itself. The caller fills in each request before it takes the next one."""
    require(budget > 0 and repeats > 0, "A tree search needs a budget and repeats above 0.")
    if isinstance(pruner, Margin):
        pruner.check(repr(controller), scorer_name(problem, repeats))
    node = root = Node(problem.root, score=1.0)
    while not root.closed:
        node = controller.select(root, node)
        states = problem.children(node.state)
        if not states:
            trace.verified += 1
            yield (verification := Verification(node.state))
            if verification.is_solution:
                trace.solution = node.state
                return
        elif len(states) == 1:  # with nothing to compare it with, it needs no score
            node.children = [Node(states[0], node, score=node.score, agreement=1.0)]
            trace.frontiers.append((node.children, [True]))
        elif trace.calls + (calls := repeats * problem.calls_per_round(len(states))) > budget:
            return
        else:
            trace.calls += calls
            # A node's noise depends on its place alone, so runs that differ in pruning are matched.
            place = [n.parent.children.index(n) + 1 for n in node.lineage() if n.parent]
            rng = np.random.default_rng([seed % 2**32, *place])
            yield (scoring := Scoring([*states], [rng.spawn(len(states)) for _ in range(repeats)]))
            node.children = _scored_children(node, scoring)
            scores = [child.score for child in node.children]
            kept = pruner.keep(scores) if pruner else [True] * len(scores)
            trace.frontiers.append((node.children, kept))
            for child, keep in zip(node.children, kept, strict=True):
                child.closed = not keep
        controller.update(node)
        for ancestor in node.lineage():
            ancestor.closed = not ancestor.open_children


def _scored_children(parent: Node[State], scoring: Scoring[State]) -> list[Node[State]]:
    states, repeats = scoring.states, len(scoring.generators)
    require(
        [len(row) for row in scoring.scores] == [len(states)] * repeats,
        f"score_frontier must return {repeats} rows of {len(states)} scores: a row for each round.",
    )
    rounds = np.reshape(scoring.scores, (repeats, -1))
    require(np.isfinite(rounds).all(), "The scorer returned something that is not a finite number.")
    means = rounds.mean(axis=0)
    priors = 1 / (1 + (means > means[:, None]).sum(axis=1)) ** 2  # by rank, to suit any scale
    leads = (rounds == rounds.max(axis=1, keepdims=True)).mean(axis=0)
    columns = (priors / priors.sum()).tolist(), means.tolist(), leads.tolist()
    return [Node(state, parent, *values) for state, *values in zip(states, *columns, strict=True)]
