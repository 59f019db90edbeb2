"""What every filter takes and gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Query:
    """What is known of a candidate before it is evaluated.

    Attributes:
        features: Its encoding. The paper's filters read only this and `group`.
        costs: Its exact costs, which help to predict accuracy.
        penalty: The known part of its reward, where reward = accuracy - penalty.
        group: Its Mondrian group, such as its depth.
    """

    features: Array
    costs: tuple[float, ...] = ()
    penalty: float = 0.0
    group: int = 0


@dataclass(frozen=True)
class Bound:
    """An upper bound on a candidate's reward. Hand it back to `update` or `skip`.

    Attributes:
        query: The candidate.
        value: The upper bound.
        prediction: The predicted reward.
        tau: The threshold that the filter was given, if any.
        scale: How hard the candidate is to predict, if the filter models that.
    """

    query: Query
    value: float
    prediction: float
    tau: float | None = None
    scale: float = 1.0  # how hard this candidate is to predict, where the filter models that

    @property
    def width(self) -> float:
        return self.value - self.prediction


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def as_query(candidate: Query | ArrayLike) -> Query:
    if isinstance(candidate, Query):
        return candidate
    return Query(np.asarray(candidate, dtype=np.float64).ravel())


def feature_matrix(queries: Sequence[Query]) -> Array:
    return np.array([query.features for query in queries])


class _KeepsArguments:
    """Records the constructor's arguments, by which a run knows its filter. It repeats
    `hwnas.support.parts.Part`, since this package imports nothing else of hwnas."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        vars(self := super().__new__(cls))["_given"] = args, kwargs
        return self


class Filter(_KeepsArguments, ABC):
    """Bounds rewards from above, and learns from the candidates that are evaluated.

    Subclasses write `compute_bounds`, and learn in `on_calibrate`, `on_update` and `skip`. Their
    state must follow from those three alone: a resumed run replays only them. They may read
    `calibration_seed`, and every result so far in `seen_queries` and `seen_rewards`.

    Args:
        delta: The tolerated failure rate of the bound.

    Attributes:
        default_warmup: The gate's warm-up, unless `gate.warmup` is set.
        default_audit_rate: The gate's probability of an audit, unless `gate.audit_rate` is set.
    """

    default_warmup = 100
    default_audit_rate = 0.0
    needs_audits = False
    delta_is_coverage = True
    gives_bounds = True
    learns_widths = False  # its bound is the paper's g + q u, with a width for each candidate

    def __init__(self, delta: float = 0.1) -> None:
        require(0 < delta < 1, f"filter.delta must lie strictly between 0 and 1, not {delta}.")
        self.delta = delta
        self._calibrated = False

    @property
    def min_warmup(self) -> int:
        """The shortest warm-up whose held-out half has a 1 - delta quantile."""
        return 2 * max(2, math.ceil(1 / max(self.delta, 1e-9) - 1e-9) - 1)

    def calibrate(
        self, candidates: Sequence[Query] | ArrayLike, rewards: ArrayLike, seed: int = 0
    ) -> None:
        """Starts afresh from a warm-up set: `Query` objects, or a matrix of features."""
        queries = [as_query(candidate) for candidate in candidates]  # type: ignore[union-attr]
        values = np.asarray(rewards, dtype=np.float64)
        require(
            values.shape == (len(queries),) and np.isfinite(values).all(),
            f"Calibration needs one finite reward for each of {len(queries)} rows.",
        )
        require(
            len(queries) >= self.min_warmup,
            f"{type(self).__name__} at delta {self.delta} needs {self.min_warmup} warm-up "
            f"outcomes or more, not {len(queries)}.",
        )
        self.calibration_seed, self.seen_queries = seed, queries
        self.seen_rewards: list[float] = values.tolist()
        self.on_calibrate()
        self._calibrated = True

    def bound(self, candidate: Query | ArrayLike, tau: float | None = None) -> Bound:
        """Returns a candidate's `Bound`. Evaluate the candidate if its `value` reaches your
        threshold. Only `Recall` needs to be given that threshold as `tau`."""
        return self.bounds([as_query(candidate)], tau)[0]

    def bounds(self, queries: Sequence[Query], tau: float | None = None) -> list[Bound]:
        require(self._calibrated, "Call calibrate before asking a filter for a bound.")
        values, predictions, scales = np.broadcast_arrays(*self.compute_bounds(queries, tau))
        return [
            Bound(query, float(value), float(prediction), tau, float(scale))
            for query, value, prediction, scale in zip(
                queries, values, predictions, scales, strict=True
            )
        ]

    def update(self, issued: Bound, reward: float, probability: float = 1.0) -> None:
        """Learns a reward. `probability` is the candidate's chance of being evaluated."""
        require(
            math.isfinite(reward) and 0 < probability <= 1,
            f"An update needs a finite reward and a probability in (0, 1], not {reward} "
            f"and {probability}.",
        )
        self.observe(issued.query, reward)
        self.on_update(issued, reward, 1 / probability)

    def observe(self, query: Query, reward: float) -> None:
        """Keeps a result for later refits. Call it in place of `update` if there was no bound."""
        self.seen_queries.append(query)
        self.seen_rewards.append(reward)

    def skip(self, issued: Bound) -> None:
        """Notes a candidate that was pruned."""

    def on_calibrate(self) -> None:
        """Starts afresh from `seen_queries` and `seen_rewards`."""

    @abstractmethod
    def compute_bounds(
        self, queries: Sequence[Query], tau: float | None
    ) -> tuple[Array, Array, Array | float]:
        """Returns the bounds, the predictions and the scales. It must change no state."""

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        """Learns a result. `weight` is the inverse of the chance that it was evaluated."""


class NoFilter(Filter):
    """Every bound is infinite, so nothing is pruned."""

    gives_bounds = False

    @property
    def min_warmup(self) -> int:
        return 1

    def compute_bounds(
        self, queries: Sequence[Query], tau: float | None
    ) -> tuple[Array, Array, float]:
        return np.full(len(queries), np.inf), np.zeros(len(queries)), 1.0
