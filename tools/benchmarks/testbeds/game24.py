"""The Game of 24 as a tree: combine four numbers with + - * / so that exactly 24 remains."""

import zlib
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from hwnas.frontier import Endpoint, LanguageModelProblem, TreeProblem

Numbers = tuple[Fraction, ...]
Scorer = Callable[[Numbers, np.random.Generator], float]
RULES = (
    "In the Game of 24, each candidate is a list of numbers. It leads to a solution if its "
    "numbers, each used once, can be combined with + - * / to make exactly 24."
)


@cache
def moves(numbers: Numbers) -> list[Numbers]:
    found = set()
    for i, j in combinations(range(len(numbers)), 2):
        a, b, rest = numbers[i], numbers[j], [n for k, n in enumerate(numbers) if k not in (i, j)]
        # Negative values are never needed: their signs can be pushed out to a subtraction.
        results = [a + b, a * b, abs(a - b), *(x / y for x, y in ((a, b), (b, a)) if y)]
        found.update(tuple(sorted([*rest, result])) for result in results)
    return sorted(found)


@cache
def solvable(numbers: Numbers) -> bool:
    return numbers == (24,) or any(map(solvable, moves(numbers)))


@cache
def puzzles() -> list[Numbers]:
    """Every solvable hand of four cards from 1 to 13."""
    hands = combinations_with_replacement(map(Fraction, range(1, 14)), 4)
    return list(filter(solvable, hands))


class Game24(TreeProblem[Numbers]):
    def __init__(self, numbers: Numbers, score: Scorer) -> None:
        self.root, self._score = numbers, score
        self.scorer = getattr(score, "__name__", repr(score))

    def children(self, state: Numbers) -> list[Numbers]:
        return moves(state)

    def score(self, state: Numbers, rng: np.random.Generator) -> float:
        return self._score(state, rng)

    def verify(self, state: Numbers) -> bool:
        return state == (24,)


def biased_scorer(numbers: Numbers, rng: np.random.Generator) -> float:
    """Sees the truth more clearly near the end, likes factors of 24, dislikes fractions, and has a
    fixed quirk for each state that averaging cannot remove."""
    insight = 0.6 / len(numbers) * solvable(numbers)
    taste = np.mean([0.15 * (n > 0 and 24 % n == 0) - 0.15 * (n.denominator > 1) for n in numbers])
    quirk = 0.2 * (zlib.crc32(str(numbers).encode()) / 2**32 - 0.5)
    return float(np.clip(0.35 + insight + taste + quirk + rng.normal(scale=0.1), 0, 1))


class LanguageModelGame24(LanguageModelProblem[Numbers], Game24):
    def __init__(self, numbers: Numbers, endpoint: Endpoint) -> None:
        super().__init__(endpoint, RULES)
        self.root = numbers

    def describe(self, state: Numbers) -> str:
        return ", ".join(map(str, state))
