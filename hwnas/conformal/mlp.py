"""The paper's reward surrogate."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import check_random_state, check_X_y

from hwnas.conformal.base import Array

Floats = NDArray[np.floating[Any]]
Layers = list[tuple[Floats, Floats]]
_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual constants


class MLP(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Two hidden ReLU layers, fitted to squared error by full-batch Adam.

    Args:
        hidden: The width of each hidden layer.
        epochs: Steps of Adam.
        lr: Its learning rate.
        random_state: Seeds the weights. Null takes the seed of the filter's calibration.
    """

    def __init__(
        self, hidden: int = 64, epochs: int = 300, lr: float = 0.01, random_state: int | None = None
    ) -> None:
        if min(hidden, epochs, lr) <= 0:
            raise ValueError("The surrogate's hidden, epochs and lr must be above 0.")
        self.hidden, self.epochs, self.lr, self.random_state = hidden, epochs, lr, random_state

    def fit(self, features: Floats, rewards: Floats) -> Self:
        """Computes what scikit-learn's `MLPRegressor` does. That class spends longer on bookkeeping
        than on arithmetic, and a directed search fits after every evaluation."""
        features, rewards = check_X_y(features, rewards, dtype=[np.float64, np.float32])
        shapes = list(pairwise((features.shape[1], self.hidden, self.hidden, 1)))
        weights = _glorot(shapes, self.random_state).astype(features.dtype)
        gradient, mean, square = np.zeros((3, len(weights)), features.dtype)
        layers, slopes = _as_layers(weights, shapes), _as_layers(gradient, shapes)
        for step in range(1, self.epochs + 1):
            _backpropagate(layers, features, rewards, slopes)
            gradient /= len(features)
            mean *= _DECAY
            mean += (1 - _DECAY) * gradient
            square *= _SQUARE_DECAY
            square += (1 - _SQUARE_DECAY) * np.square(gradient)
            rate = self.lr * math.sqrt(1 - _SQUARE_DECAY**step) / (1 - _DECAY**step)
            weights -= rate * mean / (np.sqrt(square) + _EPSILON)
        if not np.isfinite(weights).all():
            raise ValueError("The surrogate's weights are no longer finite. Lower its lr.")
        self.layers_ = layers
        return self

    def predict(self, features: Array) -> Array:
        return np.ravel(_activations(self.layers_, features)[-1])


def _glorot(shapes: list[tuple[int, int]], seed: int | None) -> Array:
    """Every layer's weights and then its biases, in one vector."""
    rng, parts = check_random_state(seed), []
    for inputs, outputs in shapes:
        limit = math.sqrt(6 / (inputs + outputs))
        parts.append(rng.uniform(-limit, limit, (inputs + 1) * outputs))
    return np.concatenate(parts)


def _as_layers(vector: Floats, shapes: list[tuple[int, int]]) -> Layers:
    """Views of the vector, so that Adam updates every layer at once."""
    layers = []
    for inputs, outputs in shapes:
        weights, biases, vector = np.split(vector, [inputs * outputs, (inputs + 1) * outputs])
        layers.append((weights.reshape(inputs, outputs), biases))
    return layers


def _activations(layers: Layers, features: Floats) -> list[Any]:
    values = [features]
    for weights, biases in layers:
        values.append(values[-1] @ weights + biases)
        if len(values) <= len(layers):
            np.maximum(values[-1], 0, out=values[-1])
    return values


def _backpropagate(layers: Layers, features: Floats, targets: Floats, slopes: Layers) -> None:
    """Writes the gradient of half the summed squared error into `slopes`."""
    *inputs, errors = _activations(layers, features)
    errors -= targets[:, None]
    for index in reversed(range(len(layers))):
        np.dot(inputs[index].T, errors, out=slopes[index][0])
        np.add.reduce(errors, out=slopes[index][1])
        if index:
            errors = np.dot(errors, layers[index][0].T)
            errors *= inputs[index] > 0


@dataclass(frozen=True)
class Surrogate:
    """A fitted regressor, whose outputs are mapped back to the units of its targets."""

    model: MLP
    centre: float = 0.0
    spread: float = 1.0

    def predict(self, features: Array) -> Array:
        return self.centre + self.spread * np.asarray(self.model.predict(features), np.float64)


def fit_surrogate(
    template: RegressorMixin | None, features: Array, targets: Array, seed: int, standardize: bool
) -> Surrogate:
    """Fits a copy of any regressor, with every seed that the user left open filled in.

    `standardize` gives the targets mean 0 and deviation 1. Rewards often differ by less than a
    fresh network's outputs do, and it would then keep its noise.
    """
    model: MLP = MLP() if template is None else clone(template)
    for name, value in model.get_params().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: seed % 2**32})
    centre, spread = (float(targets.mean()), float(targets.std())) if standardize else (0.0, 1.0)
    scores = (targets - centre) / (spread or 1)
    if standardize and isinstance(model, MLP):
        # The last digits depend on the units, and Adam would amplify them. Single precision is
        # ample for the rest, and takes two thirds of the time.
        features, scores = features.astype(np.float32), scores.round(5)
    model.fit(features, scores)
    return Surrogate(model, centre, spread)
