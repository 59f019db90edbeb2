"""Conformal-optimistic tree search (section 3.4c)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hwnas.frontier.tree import Node, puct
from hwnas.proposers.acquisition import BoundSeeker, Optimism
from hwnas.proposers.base import View
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Trial, key_of


@dataclass(eq=False)
class _Edge(Node[Choices]):
    unvisited: float | None = None

    @property
    def value(self) -> float:
        """Eq. 15's Q. An unvisited edge takes its parent's: zero would lie below most rewards, and
        the first edge that was tried would then keep its lead whatever the others are worth."""
        if self.visits or self.parent is None:
            return super().value
        return self.parent.value if self.unvisited is None else self.unvisited


class MCTS(BoundSeeker):
    """Plans each proposal by Eq. 15 in a fresh tree. A simulation completes its prefix at random
    and backs up that leaf's bound, so only the committed leaf is trained.

    Args:
        simulations: Simulations for each proposal.
        c_puct: The weight of exploration.
        priors: `policy` takes the priors from a terminal-only `SequentialPPO` that learns from the
            trained candidates. `uniform` makes them equal.
        optimism: `calibrated` follows the filter's multiplier, `fixed` keeps the one that the
            warm-up gave, and `mean` uses the prediction alone.
        unvisited: The Q of an edge before its first visit. Null takes its parent's.
    """

    def __init__(
        self,
        simulations: int = 200,
        c_puct: float = 1.4,
        priors: Literal["policy", "uniform"] = "policy",
        optimism: Optimism = "calibrated",
        unvisited: float | None = None,
    ) -> None:
        super().__init__(optimism)
        require(simulations > 0, f"proposer.simulations must be above 0, not {simulations}.")
        require(c_puct >= 0, f"proposer.c_puct must be 0 or more, not {c_puct}.")
        require(
            math.isfinite(unvisited or 0),
            f"proposer.unvisited must be a reward or null, not {unvisited}.",
        )
        self.simulations, self.c_puct, self.priors = simulations, c_puct, priors
        self.unvisited = unvisited

    def start(self, view: View) -> None:
        super().start(view)
        self._worst, self._policy = np.inf, None
        if self.priors == "policy":
            from hwnas.proposers.ppo import SequentialPPO  # imports torch

            self._policy = SequentialPPO(terminal_only=True)
            self._policy.start(view)

    def note(self, knobs: Choices) -> None:
        if self._policy:
            self._policy.note(knobs)

    def tell(self, trial: Trial) -> None:
        super().tell(trial)
        if trial.reward is not None:
            self._worst = min(self._worst, trial.reward)
        if self._policy:
            self._policy.tell(trial)

    def ask(self, rng: np.random.Generator) -> Choices:
        fallback = self.problem.feasible_sample(rng)
        if self._values([fallback]) is None:
            return fallback
        node: Node[Choices] = Node({})
        best = {node: (-np.inf, fallback)}  # the best feasible leaf simulated beneath each node
        known: dict[tuple[object, ...], float] = {}
        for _ in range(self.simulations):
            reached = self._select(node, rng)
            leaf = self.space.complete(reached.state, rng)
            if not self.problem.is_feasible(leaf):
                reached.back_up(self._worst)
                continue
            if (key := key_of(leaf)) not in known:
                [known[key]] = self._values([leaf]) or []
            reached.back_up(known[key])
            for ancestor in reached.lineage():
                if ancestor not in best or known[key] > best[ancestor][0]:
                    best[ancestor] = known[key], leaf
        while open_children := [child for child in node.children if child in best]:
            node = max(open_children, key=lambda child: (child.visits, child.value))
        return best[node][1]

    def _select(self, node: Node[Choices], rng: np.random.Generator) -> Node[Choices]:
        """Descends to a node that has not been simulated from, or to a leaf."""
        while node.visits or node.parent is None:
            node.children = node.children or self._expand(node, rng)
            if not node.children:
                break
            node = puct(node.children, self.c_puct)
        return node

    def _expand(self, node: Node[Choices], rng: np.random.Generator) -> list[Node[Choices]]:
        states = self.space.children(node.state)
        if self._policy:
            priors = self._policy.chances(node.state, states)
        else:
            priors = [1 / len(states) for _ in states]
        order = rng.permutation(len(states))
        return [_Edge(states[i], node, priors[i], unvisited=self.unvisited) for i in order]
