"""The paper's single-step controller (section 3.2.1)."""

import numpy as np
import torch

from hwnas.proposers.base import View
from hwnas.proposers.ppo.learning import Decision, TwoActors, one_thread, training_reward
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Trial, Value

_CONSTANT = np.ones(1)


class PPO(TwoActors):
    """One agent draws the configuration. A second then draws each block's bits, seeing all that
    was drawn before. Both learn by Eq. 3 against a scalar baseline. Its actors are large enough to
    settle on the best candidates within 1,000 proposals."""

    def __init__(
        self,
        batch_size: int = 20,
        lr: float = 5e-4,
        epochs: int = 4,
        clip: float = 0.2,
        value_weight: float = 0.5,
        entropy_weight: float = 0.01,
    ) -> None:
        """
        Args:
            batch_size: Proposals between updates. No more than these can be evaluated at once.
            lr: Adam's learning rate.
            epochs: Gradient steps on each batch.
            clip: The paper's epsilon.
            value_weight: The weight of the baseline's squared error.
            entropy_weight: The weight of the entropy bonus.
        """
        super().__init__(lr, epochs, clip, value_weight, entropy_weight)
        require(batch_size > 1, f"proposer.batch_size must be 2 or more, not {batch_size}.")
        self.batch_size = batch_size

    def start(self, view: View) -> None:
        super().start(view)
        self._build(len(_CONSTANT), len(self.space.features({})), scalar_critic=True)
        self._configuration_logits = self._actors[0].logits(_CONSTANT)
        self._batch: list[Trial] = []
        self._untold = 0

    @property
    def ready(self) -> bool:
        return len(self._batch) + self._untold < self.batch_size

    def ask(self, rng: np.random.Generator) -> Choices:
        prefix: dict[str, Value] = {}
        while knob := self.space.next_knob(prefix):
            actor, logits = self._actors[knob.quantization], self._configuration_logits
            if knob.quantization:
                logits = actor.logits(self.space.features(prefix))
            prefix[knob.name] = actor.draw(logits, knob, rng)
        return prefix

    def note(self, knobs: Choices) -> None:
        self._untold += 1

    def tell(self, trial: Trial) -> None:
        self._untold -= 1
        self._batch.append(trial)
        if len(self._batch) == self.batch_size:
            with one_thread():
                self._learn(sorted(self._batch, key=lambda trial: trial.number))
            self._batch = []

    def _learn(self, trials: list[Trial]) -> None:
        decisions = []
        for sample, trial in enumerate(trials):
            for prefix, knob in self._path_to(trial.knobs):
                state = self.space.features(prefix) if knob.quantization else _CONSTANT
                decisions.append(Decision(sample, state, knob, trial.knobs[knob.name]))
        rewards = torch.tensor([training_reward(trial) for trial in trials])
        self._improve(decisions, torch.ones(len(trials), 1), rewards)
        self._configuration_logits = self._actors[0].logits(_CONSTANT)


class PaperPPO(PPO):
    """`PPO` with small actors, so that it learns as slowly as the paper's controller. It leaves a
    filter more to prune, and searches less well."""

    hidden = (4,)  # chosen by the learning curve alone, in tools/benchmarks/pace.py
