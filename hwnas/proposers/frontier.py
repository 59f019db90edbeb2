"""A tree search over architectures, whose branches a calibrated margin can prune."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from hwnas.frontier import UCT, Controller, Margin, TopK, Trace
from hwnas.frontier.search import Verification, scorer_name, steps
from hwnas.proposers.architecture_tree import ArchitectureTree
from hwnas.proposers.base import Proposer, View
from hwnas.support.errors import require
from hwnas.support.wording import counted
from hwnas.trials.trial import Choices, Trial, Value, key_of


class Frontier(Proposer):
    """Scores the children of each node that the controller expands, and evaluates each leaf that it
    reaches. In `Layerwise` a score is the reward of the partial network, so a pruned branch saves
    every training beneath it. Nothing is proposed twice.

    Args:
        controller: The rule that selects the next node: UCT, PUCT, BestFirst, Levin, LATS or
            ToolTree. Null is UCT.
        margin: A file from `hwnas margin`. Null prunes nothing.
        top_k: Keeps this many of each node's children instead, with no guarantee.
        budget: The largest number of scores to compute. Each is an evaluation, or a read of
            `score_column`.
        repeats: Scores averaged for each child. More than 1 helps where completions are sampled.
        score_column: A table's cheap score, such as `accuracy_12epochs`.
        goal: A reward that ends the search. Null goes on to the end of the budget or the tree.
    """

    directed = must_wait = True

    def __init__(
        self,
        controller: Controller | None = None,
        margin: str | None = None,
        top_k: int | None = None,
        budget: int = 300,
        repeats: int = 1,
        score_column: str | None = None,
        goal: float | None = None,
    ) -> None:
        require(margin is None or top_k is None, "Set proposer.margin or proposer.top_k, not both.")
        self.controller, self.margin, self.top_k = controller or UCT(), margin, top_k
        self.budget, self.repeats = budget, repeats
        self.score_column, self.goal = score_column, goal
        self._pruner = Margin.load(margin) if margin else None if top_k is None else TopK(top_k)

    def file_contents(self) -> Mapping[str, object]:
        return {"margin": self._pruner} if self.margin else {}

    def start(self, view: View) -> None:
        super().start(view)
        require(
            self.score_column is None or self.space.known_scores(self.score_column),
            "proposer.score_column names a column, so it needs the Table space.",
        )
        self.tree = ArchitectureTree(self.problem, self.score_column)
        self.scorer = scorer_name(self.tree, self.repeats)
        self.trace: Trace[Choices] = Trace()
        self._rewards: dict[tuple[Value, ...], float | None] = {}
        self._batches = self._plan()
        self._waiting, self._untold = next(self._batches, []), 0

    def __deepcopy__(self, memo: dict[int, object]) -> "Frontier":
        """A generator cannot be copied, so a copy of a started search ends with its batch."""
        twin = copy.copy(self)
        if hasattr(self, "_batches"):
            twin._waiting, twin._rewards, twin._batches = [*self._waiting], {}, iter(())
        return twin

    @property
    def ready(self) -> bool:
        return bool(self._waiting) or not self._untold

    @property
    def ends_by_itself(self) -> bool:
        return True

    @property
    def ending(self) -> str:
        why = "ended" if self.trace.solution is None else "reached its goal"
        dropped = sum(kept.count(False) for _, kept in self.trace.frontiers)
        return (
            f"the tree search {why} after {self.trace.calls} of {self.budget} scores, with "
            f"{counted(dropped, 'branch', 'branches')} pruned"
        )

    def ask(self, rng: np.random.Generator) -> Choices | None:
        return self._waiting[0] if self._waiting else None

    def note(self, knobs: Choices) -> None:
        require(
            self._waiting and self._waiting.pop(0) == knobs,
            "The journal does not follow this tree search. Has its margin file changed?",
        )
        self._untold += 1

    def tell(self, trial: Trial) -> None:
        self._rewards[key_of(trial.knobs)] = trial.feedback
        self._untold -= 1
        if not self._waiting and not self._untold:
            self._waiting = next(self._batches, [])

    def _plan(self) -> Iterator[list[Choices]]:
        """Yields each batch of candidates to evaluate, and goes on once all have been told."""
        tree, seed = self.tree, self.view.seed
        for request in steps(
            tree, self.controller, self.budget, self._pruner, self.repeats, seed, self.trace
        ):
            if isinstance(request, Verification):
                if not self.space.next_knob(request.state):  # otherwise nothing below it fits
                    yield from self._evaluate([request.state])
                    reward = self._rewards[key_of(request.state)]
                    if reward is not None and self.goal is not None:
                        request.is_solution = reward >= self.goal
            elif self.score_column:
                request.scores = tree.score_frontier(request.states, request.generators)
            else:
                rows = [[*map(tree.stand_in, request.states, row)] for row in request.generators]
                yield from self._evaluate(chain(*rows))
                request.scores = [[*map(self._score, row)] for row in rows]

    def _evaluate(self, candidates: Iterable[Choices]) -> Iterator[list[Choices]]:
        if new := {key_of(one): one for one in candidates if key_of(one) not in self._rewards}:
            yield list(new.values())

    def _score(self, candidate: Choices) -> float:
        """Its reward. A failed candidate scores 0, or the worst reward if that is lower."""
        if (reward := self._rewards[key_of(candidate)]) is not None:
            return reward
        return min(0.0, *(other or 0.0 for other in self._rewards.values()))
