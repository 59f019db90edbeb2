"""Splits a long fine-tuning into short ones from the same start, and averages their weights.

That is a uniform model soup (Wortsman et al., 2022). On few examples, one long fine-tuning
memorizes them and ends below a short one, while the mean of several short ones ends above it.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from hwnas.data.dataset import Dataset
from hwnas.networks.archive import opened, packed
from hwnas.support.files import write_atomically
from hwnas.training.data import steps_an_epoch

FORMAT = 1
FEWEST_STEPS, PASSES = 400, 25  # of one ingredient


def ingredient_steps(dataset: Dataset, batch_size: int) -> float:
    """The length beyond which one fine-tuning of a classifier gets worse."""
    labelled = len(dataset.train)
    passes = PASSES * (1 + len(dataset.unlabelled or ()) / labelled)
    return max(FEWEST_STEPS, passes * steps_an_epoch(labelled, batch_size))


class Soup:
    """A training of `epochs` in all, as ingredients of about `each` epochs. With an infinite `each`
    it is one plain training. The state is in `folder`, and `epochs` may change between calls.

    Attributes:
        begin: The epochs of the finished ingredients.
    """

    def __init__(self, folder: Path, epochs: int, each: float) -> None:
        self._path, self._epochs, self._each = folder / "soup.checkpoint", epochs, each
        self._first, self._mean = dict[str, Tensor](), dict[str, Tensor]()
        self.begin = 0
        self._until: int | None = None  # the last ingredient ends when the training does
        if self._path.exists():
            with opened(self._path, FORMAT, "Remove its folder to train again.") as state:
                self.begin, self._until = state["begin"], state["until"]
                self._first, self._mean = (
                    {name: torch.from_numpy(array) for name, array in state[key].items()}
                    for key in ("first", "mean")
                )

    @property
    def end(self) -> int:
        """The epoch at which the present ingredient ends."""
        return min(self._until or self._epochs, self._epochs)

    @property
    def checkpoint(self) -> Path:
        """Where the present ingredient's training keeps its state."""
        return self._path.with_stem(f"float-{self.begin}" if self.begin else "float")

    @property
    def has_begun(self) -> bool:
        return self._path.exists() or self.checkpoint.exists()

    @property
    def is_done(self) -> bool:
        return self.begin >= self._epochs

    def start_from(self, network: nn.Module) -> None:
        """Takes the weights with which every ingredient starts."""
        if self._next_end():
            self._first = _weights_of(network)
            self._save()

    def add(self, network: nn.Module) -> None:
        """Takes a finished ingredient. It counts by its length, since the last may be cut short."""
        finished, share = self.checkpoint, 1 - self.begin / self.end
        self._mean = {
            name: self._mean.get(name, own).lerp(own, share) if own.is_floating_point() else own
            for name, own in _weights_of(network).items()
        }
        self.begin = self.end
        if self._first:
            self._save()
            finished.unlink(missing_ok=True)

    def load_into(self, network: nn.Module) -> None:
        """Gives a network the mean if all is done, and else the weights to start with."""
        if weights := self._mean if self.is_done else self._first:
            network.load_state_dict(weights)

    def _next_end(self) -> int | None:
        left = self._epochs - self.begin
        count = min(round(left / self._each), left)
        return self.begin + left // count if count > 1 else None

    def _save(self) -> None:
        self._until = self._next_end()
        state = {
            "begin": self.begin,
            "until": self._until,
            "first": self._first,
            "mean": self._mean,
        }
        write_atomically(self._path, packed({"format": FORMAT, **state}))


def _weights_of(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
