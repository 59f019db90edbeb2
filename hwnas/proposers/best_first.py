"""A proposer that goes through a space's shortlist, and leaves it to the gate where to stop."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from hwnas.conformal.base import Array
from hwnas.proposers.base import Proposer, View
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Trial, key_of, main_costs, results

# Standard deviations, in logits of the score: of what holds for all candidates, of what similar
# ones share, and of one short training's luck.
LEVEL, LOCAL, NOISE = 2.0, 0.12, 0.08
EXTREME = 1e-3
BOLD_TURN, BOLD_OPTIMISM = 1, 3.0
CHEAP_TURNS = {3: 1 / 2, 5: 1 / 4, 7: 1 / 8}  # of the first proposal's main cost


class BestFirst(Proposer):
    """Proposes each candidate of the space's shortlist once, in order of its expected score, which
    the results so far correct. The second proposal tries the least certain family of networks.
    Three early proposals are cheap networks, so that the search leaves a Pareto front.

    Args:
        optimism: Standard deviations added to the expected score. More explores more.
    """

    out_of_order = True

    def __init__(self, optimism: float = 1.0) -> None:
        require(optimism >= 0, f"proposer.optimism must be 0 or more, not {optimism}.")
        self.optimism = optimism

    def start(self, view: View) -> None:
        super().start(view)
        self._list = self.problem.shortlist
        self._rows = {key_of(one.knobs): row for row, one in enumerate(self._list)}
        self._costs = [self.problem.candidate(one.knobs).costs for one in self._list]
        self._proposed: list[int] = []
        self._scores: dict[int, float | None] = {}  # None while it is running
        vars(self).pop("_covariance", None)

    @property
    def ends_by_itself(self) -> bool:
        return True

    @property
    def ending(self) -> str:
        return "every candidate of the shortlist was trained or skipped"

    def note(self, knobs: Choices) -> None:
        if (row := self._rows.get(key_of(knobs))) is not None:
            self._proposed.append(row)
            self._scores.setdefault(row, None)

    def tell(self, trial: Trial) -> None:
        if (row := self._rows.get(key_of(trial.knobs))) is None:
            return
        if (score := trial.estimate if trial.accuracy is None else trial.accuracy) is not None:
            self._scores[row] = float(logit(np.clip(score, EXTREME, 1 - EXTREME)))
        elif self._scores.get(row) is None:
            self._scores.pop(row, None)

    def ask(self, rng: np.random.Generator) -> Choices | None:
        rows, turn = np.setdiff1d(range(len(self._list)), self._proposed), len(self._proposed)
        if not len(rows):
            return None
        if (share := CHEAP_TURNS.get(turn)) and (names := main_costs(self._costs[0])):
            costs = np.array([one[names[0]] for one in self._costs])
            cheap = rows[costs[rows] <= share * costs[self._proposed[0]]]
            rows = cheap if len(cheap) else rows
        rewards = self._rewards(rows, BOLD_OPTIMISM if turn == BOLD_TURN else self.optimism)
        return self._list[int(rows[rewards.argmax()])].knobs

    def favourites(self, trials: Sequence[Trial]) -> list[Trial]:
        listed = [trial for trial in results(trials) if key_of(trial.knobs) in self._rows]
        rewards = self._rewards(np.array([self._rows[key_of(t.knobs)] for t in listed], int), 0.0)
        return [listed[place] for place in np.argsort(-rewards, kind="stable")]

    @cached_property
    def _covariance(self) -> Array:
        features = np.array([self.space.features(one.knobs) for one in self._list])
        families, doubts = zip(*((one.family, one.doubt) for one in self._list), strict=True)
        kin = np.array(families)[:, None] == np.array(families)
        local = np.exp(-cdist(features, features, "sqeuclidean"))
        return np.asarray(LEVEL**2 + kin * np.outer(doubts, doubts) + LOCAL**2 * local)

    def _rewards(self, rows: NDArray[np.intp], optimism: float) -> Array:
        """The rewards to expect after the full training. A Gaussian process models each score less
        its promise. A running trial adds no score, but takes away the doubt around it."""
        promises, covariance = np.array([one.promise for one in self._list]), self._covariance

        def weights(known: list[int]) -> Array:
            noisy = covariance[known][:, known] + NOISE**2 * np.eye(len(known))
            return np.asarray(np.linalg.solve(noisy, covariance[known][:, rows]), np.float64)

        scores = {row: score for row, score in self._scores.items() if score is not None}
        means = promises[rows] + ([*scores.values()] - promises[[*scores]]) @ weights([*scores])
        begun = [*self._scores]
        explained = (weights(begun) * covariance[begun][:, rows]).sum(0)
        deviations = np.sqrt((covariance[rows, rows] - explained).clip(0)) * bool(begun)
        losses = [self.problem.haste(self._list[row].knobs) for row in rows]
        accuracies = expit(means + optimism * deviations - losses).tolist()
        pairs = zip(accuracies, rows, strict=True)
        return np.array([self.problem.objective.reward(one, self._costs[r]) for one, r in pairs])
