"""An offline stand-in for a language model: a small forest that sees only shallow features."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cache

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from hwnas.frontier import TreeProblem

Features = tuple[float, ...]


class Forest:
    """One observation is one tree's opinion. More of them remove the trees' disagreement, but
    never what the features hide from them all."""

    def __init__(self, examples: Iterable[tuple[Features, bool]]) -> None:
        features, labels = zip(*examples, strict=True)
        model = RandomForestClassifier(
            16, max_depth=8, min_samples_leaf=10, class_weight="balanced", random_state=0
        )
        self._trees = model.fit(features, labels).estimators_
        self._opinion = cache(self._predict)

    def __call__(self, features: Features, rng: np.random.Generator) -> float:
        return self._opinion(features, int(rng.integers(len(self._trees))))

    def _predict(self, features: Features, tree: int) -> float:
        row = np.array([features], dtype=np.float32)
        return float(self._trees[tree].predict_proba(row, check_input=False)[0, 1])


class JudgedProblem(TreeProblem):
    """It is scored and charged as a `LanguageModelProblem` is: four calls a frontier."""

    default_repeats = 4
    scorer = "forest"

    def __init__(self, forest: Forest | None) -> None:
        self.forest = forest

    @abstractmethod
    def features(self, state) -> Features: ...

    @abstractmethod
    def solvable(self, state) -> bool:
        """The exact oracle: whether a solution lies below a state. No search may use it."""

    def score(self, state, rng: np.random.Generator) -> float:
        return self.forest(self.features(state), rng)

    def calls_per_round(self, candidates: int) -> int:
        return 1
