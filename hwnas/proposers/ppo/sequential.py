"""The paper's layer-by-layer controller (section 3.2.2), and its shaped form (section 3.4b)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hwnas.proposers.base import View
from hwnas.proposers.ppo.learning import Decision, TwoActors, one_thread, training_reward
from hwnas.spaces import Knob
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Trial, Value, key_of


def td_targets(rewards: Tensor, values: Tensor, ends: Tensor, discount: float) -> Tensor:
    """Eq. 4's target for steps in order: the reward, plus the next state's discounted value unless
    the episode ends."""
    return rewards + discount * values.roll(-1) * ~ends


def shaped_reward(reward: float, incumbent: float, width: float, beta: float) -> float:
    """Eq. 14. The first result has no incumbent to improve on."""
    return (max(0.0, reward - incumbent) if math.isfinite(incumbent) else 0.0) + beta * width


@dataclass
class _Episode:
    knobs: Choices
    untold: int = 0
    rewards: dict[int, float] = field(default_factory=dict)  # by the length of the prefix


class SequentialPPO(TwoActors):
    """Builds a network one layer at a time, and proposes each partial network. Both actors and the
    critic see the state, and learn from TD(0) errors. In a space with no partial networks, each
    step decides one knob and only the last has a reward.

    Args:
        terminal_only: Propose only complete networks: one evaluation an episode.
        beta: Trains on Eq. 14's shaped reward with this weight on the bound's width, and is then
            not gated. The paper uses 0.1. Null trains on the reward itself.
        episodes: Episodes between updates. No more than these can be evaluated at once.
        discount: The paper's gamma_RL.
        lr: Adam's learning rate.
        epochs: Gradient steps on each batch.
        clip: The paper's epsilon.
        value_weight: The weight of the critic's squared error.
        entropy_weight: The weight of the entropy bonus.
    """

    def __init__(
        self,
        terminal_only: bool = False,
        beta: float | None = None,
        episodes: int = 5,
        discount: float = 0.99,
        lr: float = 5e-4,
        epochs: int = 4,
        clip: float = 0.2,
        value_weight: float = 0.5,
        entropy_weight: float = 0.01,
    ) -> None:
        super().__init__(lr, epochs, clip, value_weight, entropy_weight)
        require(episodes > 0, f"proposer.episodes must be above 0, not {episodes}.")
        require(0 <= discount <= 1, f"proposer.discount must lie in [0, 1], not {discount}.")
        require((beta or 0) >= 0, f"proposer.beta must be 0 or more, not {beta}.")
        self.terminal_only, self.beta = terminal_only, beta
        self.episodes, self.discount = episodes, discount
        self.directed = beta is not None

    def start(self, view: View) -> None:
        super().start(view)
        self._layered = self.space.grows_by_layers
        size = len(self.space.features({}))
        self._build(size, size, scalar_critic=False)
        self._batch: list[_Episode] = []
        self._owners: dict[int, _Episode] = {}
        self._noted, self._incumbent = 0, -math.inf
        self._unfinished: Choices = {}

    @property
    def ready(self) -> bool:
        return bool(self._unfinished) or len(self._batch) < self.episodes

    def ask(self, rng: np.random.Generator) -> Choices:
        prefix: dict[str, Value] = dict(self._unfinished)
        while knob := self.space.next_knob(prefix):
            if self._is_sampled(knob):
                prefix[knob.name] = knob.values[rng.integers(len(knob.values))]
            else:
                actor = self._actors[knob.quantization]
                prefix[knob.name] = actor.draw(actor.logits(self.space.features(prefix)), knob, rng)
            if not self.terminal_only and self.space.is_buildable(prefix):
                break
        return prefix

    def chances(self, prefix: Choices, children: Sequence[Choices]) -> list[float]:
        """The policy's chance of going from a prefix to each of some longer ones."""
        known: dict[tuple[Value, ...], NDArray[np.float64]] = {}
        chances = []
        for child in children:
            partial, chance = dict(prefix), 1.0
            while len(partial) < len(child) and (knob := self.space.next_knob(partial)):
                if (key := key_of(partial)) not in known:
                    actor = self._actors[knob.quantization]
                    logits = actor.logits(self.space.features(partial))
                    known[key] = actor.probabilities(logits * (not self._is_sampled(knob)), knob)
                partial[knob.name] = child[knob.name]
                chance *= known[key][knob.values.index(child[knob.name])]
            chances.append(chance)
        return chances

    def note(self, knobs: Choices) -> None:
        if not self._unfinished:
            self._batch.append(_Episode(knobs))
        episode = self._owners[self._noted] = self._batch[-1]
        episode.knobs, episode.untold = knobs, episode.untold + 1
        self._noted += 1
        self._unfinished = knobs if self.space.next_knob(knobs) else {}

    def tell(self, trial: Trial) -> None:
        episode = self._owners.pop(trial.number)
        episode.untold -= 1
        episode.rewards[len(trial.knobs)] = self._step_reward(trial)
        batch = self._batch[: self.episodes]
        done = all(not e.untold and self.space.next_knob(e.knobs) is None for e in batch)
        if done and len(batch) == self.episodes:
            with one_thread():
                self._learn(batch)
            del self._batch[: self.episodes]

    def _is_sampled(self, knob: Knob) -> bool:
        """An episode's target depth is drawn, and no actor chooses it."""
        return self._layered and knob.name == "depth"

    def _step_reward(self, trial: Trial) -> float:
        if self.beta is None or trial.feedback is None:
            return training_reward(trial)
        width = (trial.bound or 0.0) - (trial.prediction or 0.0)
        shaped = shaped_reward(trial.feedback, self._incumbent, width, self.beta)
        self._incumbent = max(self._incumbent, trial.feedback)
        return shaped

    def _learn(self, episodes: Sequence[_Episode]) -> None:
        decisions: list[Decision] = []
        states: list[NDArray[np.float64]] = []
        rewards: list[float] = []
        ends = []
        for episode in episodes:
            for before, knob in self._path_to(episode.knobs):
                if self._is_sampled(knob):
                    continue
                state, value = self.space.features(before), episode.knobs[knob.name]
                prefix = {**before, knob.name: value}
                decisions.append(Decision(len(rewards), state, knob, value))
                if len(states) == len(rewards):  # the first decision of a step
                    states.append(state)
                if not self._layered or self.space.is_buildable(prefix):
                    rewards.append(episode.rewards.get(len(prefix), 0.0))
                    ends.append(len(prefix) == len(episode.knobs))
        inputs = torch.from_numpy(np.array(states, dtype=np.float32))
        with torch.no_grad():
            values = self._critic(inputs).squeeze(1)
        gains = torch.tensor(rewards, dtype=torch.float32)
        targets = td_targets(gains, values, torch.tensor(ends), self.discount)
        self._improve(decisions, inputs, targets)
