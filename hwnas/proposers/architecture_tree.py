"""A search's feasible architectures as a tree that `hwnas.frontier` can search."""

import math
from collections.abc import Sequence

import numpy as np

from hwnas.frontier import TreeProblem
from hwnas.proposers.problem import REJECTIONS, Problem
from hwnas.trials.trial import Choices, Value, key_of


class ArchitectureTree(TreeProblem[Choices]):
    """A prefix is scored by its own partial network, or else by a random feasible completion.

    `score` and `verify` read a table. In a search, the `Frontier` proposer evaluates instead.
    """

    def __init__(self, problem: Problem, score_column: str | None, goal: float = math.inf) -> None:
        self.problem, self.space, self.goal = problem, problem.space, goal
        self.root, self.score_column = {}, score_column
        kind = type(self.space).__name__
        self.scorer = f"column {score_column}" if score_column else f"evaluations in {kind}"
        self._members: dict[tuple[Value, ...], list[Choices]] = {}

    def children(self, state: Choices) -> Sequence[Choices]:
        return [child for child in self.space.children(state) if self._may_fit(child)]

    def stand_in(self, state: Choices, rng: np.random.Generator) -> Choices:
        """The candidate that is evaluated to score a prefix."""
        if self.space.is_buildable(state):
            return state
        if self.problem.listing:
            members = self._feasible_below(state)
            return members[rng.integers(len(members))]
        for _ in range(REJECTIONS):
            if self.problem.is_feasible(leaf := self.space.complete(state, rng)):
                break
        return leaf

    def score(self, state: Choices, rng: np.random.Generator) -> float:
        return self._reward(self.stand_in(state, rng), self.score_column)

    def verify(self, state: Choices) -> bool:
        return len(state) == len(self.space.knobs) and self._reward(state) >= self.goal

    def best_reward(self) -> float:
        """The best reward among a table's feasible rows. It labels a search that has finished."""
        return max(map(self._reward, self._feasible_below({})))

    def _reward(self, leaf: Choices, column: str | None = None) -> float:
        accuracy = (self.space.known_scores(column) or {})[key_of(leaf)]
        return self.problem.objective.reward(accuracy, self.problem.candidate(leaf).costs)

    def _may_fit(self, state: Choices) -> bool:
        if self.problem.listing:
            return bool(self._feasible_below(state))
        return not self.space.is_buildable(state) or self.problem.is_feasible(state)

    def _feasible_below(self, state: Choices) -> list[Choices]:
        if (key := key_of(state)) not in self._members:
            if state:
                *earlier, (name, value) = state.items()
                found = [
                    leaf for leaf in self._feasible_below(dict(earlier)) if leaf[name] == value
                ]
            else:
                found = list(filter(self.problem.is_feasible, self.problem.listing or ()))
            self._members[key] = found
        return self._members[key]
