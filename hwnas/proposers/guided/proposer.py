"""The default proposer: Bayesian optimization inside the limits, with no repeats."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from hwnas.conformal import Filter
from hwnas.conformal.base import Array
from hwnas.conformal.kernel import Kernel
from hwnas.proposers.base import Proposer, View
from hwnas.proposers.guided.encoding import Encoding
from hwnas.proposers.guided.model import (
    MAX_FITTED,
    Leaves,
    OptimisticBound,
    tuned_kernel,
    tuning_size,
)
from hwnas.proposers.guided.scouting import ScoutedBound
from hwnas.proposers.problem import MAX_LISTED
from hwnas.support.errors import require
from hwnas.support.seeding import generator
from hwnas.trials.trial import Choices, Trial, key_of

Score = Callable[[Leaves], Array]
"""An acquisition function: the candidate with the highest value is proposed."""

REFERENCE_SIZE = 300
MAX_KERNEL_ENTRIES = 1_000_000  # bounds the work of scoring a listed space
USUAL_SCOUTING = 0.5
FIRST_SCOUTING = 3  # the first promotion waits for this many times the usual first rungs
SCOUT_HASTE = 4  # a first rung is cheap, so it is chosen from this many times fewer candidates
RANDOM_STARTS, ROUNDS, PARENTS, CHILDREN = 40, 4, 6, 50


class Guided(Proposer):
    """Proposes the untried, feasible candidate with the highest optimistic bound on its reward.

    After a few spread-out candidates, it fits a Gaussian process to rank-normalized accuracy. The
    inputs are the knobs and the log costs, the kernel is Matérn plus linear, and leave-one-out
    residuals scale the bound's width. It scores every candidate of a small space, and climbs a
    large one by mutation. A running trial is assumed to score poorly, which spreads out parallel
    proposals. A failure counts as the worst result so far.

    Args:
        initial: The number of spread-out candidates that are evaluated before the model takes over.
        optimism: Calibrated standard deviations added to the prediction. More explores more.
        starts: Begin with up to this many shapes that the space knows to train well, each as large
            as the limits allow.
        scouting: With a stopper, new candidates train only to their first rung, and the most
            promising continue. This is the work spent on first rungs for each that continues, in
            whole trainings. Null is 0.5. It is 0 if the run has `max_proposals`, a
            `max_evaluations` under 4 or with trainings of unknown length, or
            `stopper.audit_rate=1`.
    """

    directed = out_of_order = True

    def __init__(
        self,
        initial: int = 5,
        optimism: float = 1.0,
        starts: int = 0,
        scouting: float | None = None,
    ) -> None:
        require((scouting or 0) >= 0, f"proposer.scouting must be 0 or more, not {scouting}.")
        self.scouting = scouting
        require(initial >= 2, f"proposer.initial must be 2 or more, not {initial}.")
        require(optimism >= 0, f"proposer.optimism must be 0 or more, not {optimism}.")
        require(starts >= 0, f"proposer.starts must be 0 or more, not {starts}.")
        self.initial, self.optimism, self.starts = initial, optimism, starts

    def advice(self, filter: Filter) -> str | None:
        if self.scouting and not self._scouts_each:
            return "proposer.scouting has no effect without rungs. Add --stopper=Race."
        if self.starts and not self._starts:
            return "proposer.starts has no effect: this space knows none that fit."
        return None

    def start(self, view: View) -> None:
        super().start(view)
        problem = self.problem
        feasible = filter(problem.is_feasible, problem.listing or ())
        self._by_network = {self._network(leaf): leaf for leaf in feasible}
        self._listed = list(self._by_network.values())
        vars(self).pop("_encoding", None)
        if self._listed:
            self._listed_inputs = self._inputs(self._listed)
        self._rows = {key_of(leaf): row for row, leaf in enumerate(self._listed)}
        self._untried = np.ones(len(self._listed), dtype=bool)
        self._tried: set[object] = set()
        self._pending: dict[tuple[object, ...], Choices] = {}
        self._told: list[Trial] = []
        self._encodings: dict[tuple[object, ...], Array] = {}
        self._kernel: Kernel
        self._tuned_on = 0
        share = USUAL_SCOUTING * view.suits_scouting if self.scouting is None else self.scouting
        self._scouts_each = share / view.rung_cost if view.rung_cost else 0.0
        self._scouted: dict[
            object, Trial
        ] = {}  # those that may yet be promoted to a whole training
        self._promoted = 0
        self._starts: dict[object, Choices] = {}
        for ladder in self.space.ladders() if self.starts else ():
            if len(self._starts) == self.starts:
                break
            if leaf := next(filter(problem.is_feasible, ladder), None):
                self._starts.setdefault(key := self._network(leaf), self._by_network.get(key, leaf))

    @cached_property
    def _encoding(self) -> Encoding:
        """Made on first use, since pricing its reference takes seconds and may not be needed."""
        rng = generator(self.view.seed, "reference")
        if self._listed:
            reference = [self._listed[i] for i in rng.permutation(len(self._listed))[:2000]]
        else:
            reference = list(islice(self.problem.feasible_stream(rng), REFERENCE_SIZE))
        return Encoding(self.problem, reference)

    def _encoded(self, proposals: Iterable[Choices]) -> Array:
        """Encodes proposals one at a time, so that a resumed run gets the very same digits."""
        rows = []
        for knobs in proposals:
            if (key := key_of(knobs)) not in self._encodings:
                self._encodings[key] = self._encoding([knobs])[0]
            rows.append(self._encodings[key])
        return np.array(rows)

    @property
    def ends_by_itself(self) -> bool:
        return bool(self._listed)

    def scouts(self, knobs: Choices) -> bool:
        return bool(self._scouts_each) and self._network(knobs) not in self._tried

    def note(self, knobs: Choices) -> None:
        self._promoted += self._scouted.pop(self._network(knobs), None) is not None
        self._tried.add(self._network(knobs))
        self._pending[key := key_of(knobs)] = knobs
        if key in self._rows:
            self._untried[self._rows[key]] = False

    def _network(self, knobs: Choices) -> object:
        """Identifies a network. Different knobs can describe one, as when a stage is left out."""
        return self.problem.candidate(knobs).architecture or key_of(knobs)

    def tell(self, trial: Trial) -> None:
        if trial.status == "scouted":
            self._scouted[self._network(trial.knobs)] = trial
        self._told.append(trial)
        del self._pending[key_of(trial.knobs)]

    def ask(self, rng: np.random.Generator) -> Choices | None:
        is_due = len(self._tried) >= self._scouts_each * (self._promoted + FIRST_SCOUTING)
        if self._scouted and is_due:
            return self._most_promising()
        for network, leaf in self._starts.items():
            if network not in self._tried:
                return leaf
        score = self._design(rng) if self._successes < self.initial else self._bound()
        new = self._best_listed(score, rng) if self._listed else self._best_found(score, rng)
        return new or (self._most_promising() if self._scouted else None)

    @property
    def ready(self) -> bool:
        """False while only the results of running scouts could give it something to propose."""
        is_used_up = self._listed and not (self._untried.any() or self._scouted)
        return not (self._scouts_each and is_used_up and self._pending)

    @property
    def _successes(self) -> int:
        return sum(t.feedback is not None or t.status == "scouted" for t in self._told)

    def _most_promising(self) -> Choices:
        trials = list(self._scouted.values())
        leaves = self._inputs([trial.knobs for trial in trials])
        bounds = self._scouted_bound().after_rung(leaves, np.array([*map(_first_rung, trials)]))
        return trials[int(bounds.argmax())].knobs

    def _scouted_bound(self) -> ScoutedBound:
        """A candidate that failed before its first rung counts as the worst there."""
        firsts: dict[object, Trial] = {}
        for trial in self._told:
            firsts.setdefault(key_of(trial.knobs), trial)
        finals = {key_of(trial.knobs): _final_accuracy(trial) for trial in self._told}
        early = np.array([*map(_first_rung, firsts.values())])
        x, prior = self._encoded(trial.knobs for trial in firsts.values()), self._encoding.prior
        kernel, ends = self._tuned_kernel(x, early), np.array([*finals.values()])
        return ScoutedBound(prior, kernel, x, _failures_as_worst(early), ends, self.optimism)

    def _tuned_kernel(self, x: Array, scores: Array) -> Kernel:
        if (size := tuning_size(len(x))) != self._tuned_on:
            known = _failures_as_worst(scores[:size])
            self._kernel, self._tuned_on = tuned_kernel(self._encoding.prior, x[:size], known), size
        return self._kernel

    @property
    def _has_scouted(self) -> bool:
        return bool(self._scouted or self._promoted)

    def _design(self, rng: np.random.Generator) -> Score:
        """Scores the initial design. It is random, but leans away from what was tried and towards
        the limits, since the most accurate model that fits usually lies near one."""
        tried = self._encoded([*(trial.knobs for trial in self._told), *self._pending.values()])
        names = self.problem.cost_names
        limited = [names.index(name) - len(names) for name in self.problem.limits]

        def score(leaves: Leaves) -> Array:
            x = leaves.x
            value = rng.normal(scale=0.5, size=len(x)) - 10 * leaves.penalties
            if limited:
                value += x[:, limited].mean(axis=1)
            if len(tried):
                gaps = (x * x).sum(1)[:, None] + (tried * tried).sum(1) - 2 * x @ tried.T
                value += (
                    np.minimum(gaps.min(axis=1) / len(self._encoding.prior.parameters), 0.5) * 2
                )
            return value

        return score

    def _bound(self) -> Score:
        if self._has_scouted:
            return self._scouted_bound()
        x = self._encoded(trial.knobs for trial in self._told)
        accuracies = np.array([*map(_final_accuracy, self._told)])
        kernel, pending = self._tuned_kernel(x, accuracies), self._encoded(self._pending.values())
        return OptimisticBound(kernel, x, _failures_as_worst(accuracies), pending, self.optimism)

    def _inputs(self, leaves: Sequence[Choices]) -> Leaves:
        objective, x = self.problem.objective, self._encoding(leaves)
        costs = [self.problem.candidate(leaf).costs for leaf in leaves]
        if objective.is_additive:
            return Leaves(x, np.array([*map(objective.penalty, costs)]), [], objective)
        losses = np.array([0.5 - objective.reward(0.5, one) for one in costs])  # for the design
        return Leaves(x, losses, costs, objective)

    def _best_listed(self, score: Score, rng: np.random.Generator) -> Choices | None:
        rows = np.flatnonzero(self._untried)
        if not len(rows):
            return None
        most = MAX_KERNEL_ENTRIES // min(max(len(self._told), 20), MAX_FITTED)
        most //= SCOUT_HASTE if self._has_scouted else 1
        if len(rows) > most:
            near = (
                self._rows.get(key_of({**leaf, name: value}), -1)
                for leaf in self._leaders()
                for name, value in self.space.changes(leaf)
            )
            rows = np.union1d(rng.permutation(rows)[:most], np.intersect1d(list(near), rows))
        rows = rng.permutation(rows).astype(int)  # ties must not favour the top of a table
        return self._listed[int(rows[score(self._listed_inputs[rows]).argmax()])]

    def _best_found(self, score: Score, rng: np.random.Generator) -> Choices | None:
        """Climbs the score by mutation, from random leaves and from the best results so far."""
        scored: dict[tuple[object, ...], tuple[float, Choices]] = {}

        def consider(leaves: Iterable[Choices]) -> None:
            fresh = {
                key: leaf
                for leaf in leaves
                if (key := key_of(leaf)) not in scored
                and self._network(leaf) not in self._tried
                and self.problem.is_feasible(leaf)
            }
            if fresh:
                values = score(self._inputs(list(fresh.values())))
                scored.update(zip(fresh, zip(values, fresh.values(), strict=True), strict=True))

        consider(islice(self.problem.feasible_stream(rng), RANDOM_STARTS))
        parents = self._leaders()
        for _ in range(ROUNDS if self._successes >= self.initial else 0):
            consider(self.space.mutate(parents[i % len(parents)], rng) for i in range(CHILDREN))
            ranked = sorted(scored.values(), key=lambda pair: -pair[0])
            parents = [leaf for _, leaf in ranked[:PARENTS]] or parents
        if not scored:  # the feasible leaves are nearly used up: look where the last ones would be
            consider(
                self.space.complete({**trial.knobs, name: value}, rng)
                for trial in self._told
                for name, value in self.space.changes(trial.knobs)
            )
        if not scored:
            consider(islice(self.space.leaves(), MAX_LISTED // 10))
        return max(scored.values(), key=lambda pair: pair[0])[1] if scored else None

    def _leaders(self) -> list[Choices]:
        rewarded = [(t.feedback, t.knobs) for t in self._told if t.feedback is not None]
        scouts = [(_first_rung(t), t.knobs) for t in self._told if t.status == "scouted"]
        return [
            knobs
            for scored in (rewarded, scouts)
            for _, knobs in sorted(scored, key=lambda pair: -pair[0])[:PARENTS]
        ]


def _first_rung(trial: Trial) -> float:
    return next(iter(trial.curve.values()), np.nan)


def _final_accuracy(trial: Trial) -> float:
    """A trial's accuracy, or the estimate for one that was stopped, or else NaN."""
    known = trial.estimate if trial.accuracy is None else trial.accuracy
    return np.nan if known is None else float(known)


def _failures_as_worst(scores: Array) -> Array:
    """Replaces each NaN by the worst score, which steers the search away from failures."""
    return np.nan_to_num(scores, nan=min(scores[~np.isnan(scores)], default=0.0))
