"""The paper's reward surrogate."""

import warnings
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from hwnas.conformal.base import Array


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

    def fit(self, features: Array, rewards: Array) -> Self:
        network = MLPRegressor(
            hidden_layer_sizes=(self.hidden, self.hidden),
            alpha=0.0,
            batch_size=len(features),
            learning_rate_init=self.lr,
            max_iter=self.epochs,
            n_iter_no_change=self.epochs,
            shuffle=False,
            random_state=self.random_state,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(features, rewards)
        self.layers_ = list(zip(network.coefs_, network.intercepts_, strict=True))
        return self

    def predict(self, features: Array) -> Array:
        # scikit-learn's input checks would take ten times as long as this, on every proposal.
        for weights, biases in self.layers_[:-1]:
            features = np.maximum(features @ weights + biases, 0)
        weights, biases = self.layers_[-1]
        return np.ravel(features @ weights + biases)


def fitted(template: RegressorMixin | None, features: Array, targets: Array, seed: int) -> MLP:
    """A fitted copy of any regressor, with every seed that the user left open filled in."""
    model: MLP = MLP() if template is None else clone(template)
    for name, value in model.get_params().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: seed % 2**32})
    model.fit(features, targets)
    return model
