"""The Game of 24 as a tree: combine four numbers with + - * / so that exactly 24 remains."""

import math
import zlib
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from hwnas.frontier import UCT, TreeProblem, search
from hwnas.support.errors import missing_extra

Numbers = tuple[Fraction, ...]
Scorer = Callable[[Numbers, np.random.Generator], float]
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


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


class LanguageModelScorer:
    """The chance that an instruction-tuned model answers yes, not no, to whether 24 is in reach."""

    def __init__(self, name: str = LANGUAGE_MODEL) -> None:
        try:
            import transformers
        except ImportError as error:
            raise missing_extra("The language-model scorer", "llm") from error
        self.__name__, self._known = name, {}
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        # Most CPUs are many times slower in the bfloat16 that such models are stored in.
        self._model = transformers.AutoModelForCausalLM.from_pretrained(name).float().eval()
        self._answers = [
            self._tokenizer.encode(word, add_special_tokens=False)[0] for word in ("Yes", "No")
        ]

    def __call__(self, numbers: Numbers, rng: np.random.Generator) -> float:
        if numbers not in self._known:
            self._known[numbers] = self._ask(" ".join(map(str, numbers)))
        return self._known[numbers]

    def _ask(self, numbers: str) -> float:
        import torch

        question = f"Can the numbers {numbers} make 24 with + - * /? Answer Yes or No."
        prompt = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            return_dict=True,
            return_tensors="pt",
        )
        with torch.no_grad():
            yes, no = self._model(**prompt).logits[0, -1, self._answers].tolist()
        return 1 / (1 + math.exp(no - yes))


def main(count: int = 100) -> None:
    """How well each scorer tells the states after one move apart, and how a search fares on it."""
    from sklearn.metrics import roc_auc_score

    rng, hands = np.random.default_rng(0), puzzles()
    reached = sorted({state for hand in hands for state in moves(hand)})
    groups = [[state for state in reached if solvable(state) == truth] for truth in (False, True)]
    states = [group[i] for group in groups for i in rng.choice(len(group), count, replace=False)]
    for scorer in (biased_scorer, LanguageModelScorer()):
        area = roc_auc_score([*map(solvable, states)], [scorer(state, rng) for state in states])
        trace = search(Game24(tuple(map(Fraction, (4, 9, 10, 13))), scorer), UCT(), budget=200)
        ending = "unsolved" if trace.solution is None else "solved"
        print(f"{scorer.__name__}: AUC {area:.2f}; 4 9 10 13 is {ending} after {trace.calls} calls")


if __name__ == "__main__":
    main()
