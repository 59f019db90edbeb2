"""A tree problem whose frontiers a language model scores (Qian et al., 2026, Table 16)."""

import hashlib
import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from hwnas.frontier.endpoint import Endpoint
from hwnas.frontier.search import TreeProblem
from hwnas.frontier.tree import State
from hwnas.support.errors import require

# What never changes comes first, where a server can cache it.
PROMPT = """{instructions}

Score each candidate from 0 (hopeless) to 100 (sure to lead to a solution). \
Answer with one JSON object that maps each candidate's label to its score.

{task}Candidates:
{candidates}"""


class LanguageModelProblem(TreeProblem[State]):
    """A `TreeProblem` that a language model scores. Subclasses set `root`, and define `children`,
    `verify` and `describe`.

    One request scores a whole frontier from 0 to 100. By default a frontier gets four requests: two
    shuffles, each read forwards and backwards, so `repeats` must be even. A search's budget counts
    these requests, cached or not, without retries. An unusable reply goes back to the model with
    its fault. When the retries run out, the search raises `HwnasError`, so no score is made up.

    Args:
        endpoint: The model. Problems may share one, and with it the counts in its `usage`.
        instructions: The rules that all tasks share. A margin is valid only for the same
            instructions, model, temperature and options.
        task: What is particular to this task, such as its goal.
    """

    default_repeats = 4

    def __init__(self, endpoint: Endpoint, instructions: str, task: str = "") -> None:
        require(
            isinstance(instructions, str) and instructions.strip(),
            "A language model needs instructions that say what a solution is.",
        )
        self.endpoint, self.instructions, self.task = endpoint, instructions, task
        wording = hashlib.sha256((PROMPT + instructions).encode()).hexdigest()[:12]
        self.scorer = f"{endpoint.name} on prompt {wording}"

    @abstractmethod
    def describe(self, state: State) -> str:
        """A candidate, as the model should read it."""

    def calls_per_round(self, candidates: int) -> int:
        return 1

    def score(self, state: State, rng: np.random.Generator) -> float:
        return self._observe([self._text(state)], [0], int(rng.integers(2**31)))[0]

    def score_frontier(
        self, states: Sequence[State], generators: Sequence[Sequence[np.random.Generator]]
    ) -> list[list[float]]:
        """Each pair of rounds reads a shuffle forwards and backwards. Every candidate then has the
        same mean position, which cancels a bias that is linear in position."""
        require(
            len(generators) % 2 == 0,
            f"A language model reads a frontier forwards and backwards, so repeats must be even, "
            f"not {len(generators)}.",
        )
        texts = [self._text(state) for state in states]
        shuffles = [row[0].permutation(len(states)).tolist() for row in generators[::2]]
        orders = [order for shuffle in shuffles for order in (shuffle, shuffle[::-1])]
        seeds = [int(row[0].integers(2**31)) for row in generators]
        with ThreadPoolExecutor(self.endpoint.concurrency) as pool:
            return list(pool.map(partial(self._observe, texts), orders, seeds))

    def _text(self, state: State) -> str:
        text = self.describe(state)
        require(
            isinstance(text, str) and text.strip(),
            f"describe must return some text, and for {state!r} it returned {text!r}.",
        )
        return text.strip().replace("\n", "\n  ")  # indented, so that no line passes for a label

    def _observe(self, texts: Sequence[str], order: Sequence[int], seed: int) -> list[float]:
        """Shows the candidates in `order`, and returns their scores in the order of `texts`."""
        labels = [f"c{position + 1}" for position in range(len(order))]
        prompt = PROMPT.format(
            instructions=self.instructions,
            task=self.task and f"{self.task}\n\n",
            candidates="\n".join(f"{a}: {texts[i]}" for a, i in zip(labels, order, strict=True)),
        )
        schema = {
            "type": "object",
            "properties": {a: {"type": "integer", "minimum": 0, "maximum": 100} for a in labels},
            "required": labels,
            "additionalProperties": False,
        }
        scores = self.endpoint.ask(prompt, schema, seed, partial(read_scores, labels))
        return [scores[position] for position in np.argsort(order)]


def read_scores(labels: Sequence[str], reply: str) -> list[float]:
    """Reads scores, as 0 to 1, from the reply's last flat JSON object. Reasoning may precede it."""
    scores = {}
    for text in re.findall(r"\{[^{}]*\}", reply):
        with suppress(ValueError):
            scores = json.loads(text)
    require(
        scores.keys() == set(labels),
        f"The reply must end with a JSON object whose keys are exactly {', '.join(labels)}.",
    )
    require(
        all(type(score) in (int, float) and 0 <= score <= 100 for score in scores.values()),
        "Each score must be a number from 0 to 100.",
    )
    return [scores[label] / 100 for label in labels]
