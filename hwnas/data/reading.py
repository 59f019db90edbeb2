"""The base of the readers. It loads no Lightning, so that `evaluate` starts quickly."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

from hwnas.architecture import Shape
from hwnas.data.dataset import CLASSES, VALIDATION_FRACTION, Dataset, Examples
from hwnas.data.findings import Finding
from hwnas.data.kinds import Resize
from hwnas.data.labellings.base import BUILT_IN, Labelling, labelling_named
from hwnas.data.layouts.other_tasks import OtherLabellingError
from hwnas.data.levels import Levels
from hwnas.data.splitting.remembered import Remembered
from hwnas.data.splitting.splits import Grouping, Source, Splits
from hwnas.support.errors import require
from hwnas.support.parts import Part, arguments_of

ReaderVersion = Literal["0.5"]


@dataclass(frozen=True)
class Trained:
    """What a reader must know of a trained model, to read other data as its training did.

    Attributes:
        contract: The `input` of its card.
        classes: Its classes, or the strata of its data.
        labelling: That of its task.
        shape: That of an example, as its training read it.
        most_quiet: About how many windows to take from all long recordings of quiet sound. None
            takes them all.
    """

    contract: Mapping[str, Any]
    classes: tuple[str, ...]
    labelling: str
    shape: Shape
    most_quiet: int | None = None

    @property
    def levels(self) -> Levels | None:
        return Levels(**self.contract["levels"]) if "levels" in self.contract else None


class Reader(Part, ABC):
    """Implement `read`. The splits and the audit follow from what it returns."""

    resize: Resize = "stretch"
    """How a picture of another shape becomes an input."""
    unlabelled: str | None = None
    trained: Trained | None = None
    """The model that the data is read for, if it is not read for a training."""
    _earlier: Remembered | None = None
    _asked: str | None = None
    _found = CLASSES
    _carves_test = True

    def __init__(
        self,
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        grouping: Grouping | None = None,
    ) -> None:
        """
        Args:
            validation_fraction: The share of the training examples, up to 5,000 of them, that is
                held out for validation where the data has no such split.
            split_seed: Seeds the random split into training, validation and test.
            grouping: `auto` or null keeps copies and near-copies in one split. `report` only
                reports them, and `none` does not look for them.
        """
        super().__init__()
        require(
            0 < validation_fraction <= 0.5,
            f"data.validation_fraction must lie in (0, 0.5], not {validation_fraction}.",
        )
        require(
            grouping in (None, *get_args(Grouping)),
            f"data.grouping must be one of {', '.join(get_args(Grouping))}, not {grouping!r}.",
        )
        self.validation_fraction, self.split_seed = validation_fraction, split_seed
        self.grouping = grouping

    def __str__(self) -> str:
        """The class and its arguments. Lightning's own text would read all the data."""
        given = (arguments_of(self) or {}).items()
        arguments = (f"{name}={value!r}" for name, value in given if value is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"

    @abstractmethod
    def read(self) -> Source:
        """Returns the examples as they are stored. It may be called a second time, if they turn out
        to be labelled for another task than classification."""

    @cached_property
    def splits(self) -> Splits:
        return self._as_labelled(lambda: self._split(self.read()))

    def _as_labelled(self, read: Callable[[], Splits]) -> Splits:
        """Reads again where the files turn out to have another labelling."""
        try:
            return read()
        except OtherLabellingError as error:
            if self._asked or error.labelling not in BUILT_IN:
                raise
            self._found = error.labelling
        return read()

    @property
    def labelling(self) -> Labelling:
        """The one that a task has asked for, or else the one that the files turn out to have."""
        labelling = labelling_named(self._asked or self._found)
        labelling.known = self.trained.classes if self.trained else None
        labelling.is_assumed = not self._asked and self._found == CLASSES
        return labelling

    def _split(self, source: Source) -> Splits:
        source = replace(self.labelling.applied(source), labelling=self._asked or self._found)
        fraction, grouping = self.validation_fraction, self.grouping or "auto"
        return Splits(source, fraction, self.split_seed, grouping, self._carves_test, self._earlier)

    def after(self, earlier: Remembered) -> Self:
        """A copy that keeps the examples of an earlier run in their splits."""
        other = self._unread()
        other._earlier = earlier
        return other

    def labelled(self, labelling: str) -> Self:
        """A reader of the same files for a task with this labelling."""
        is_read = "splits" in vars(self)
        if labelling == CLASSES and not (is_read or self._asked):
            self._asked = CLASSES  # in place, so that a user's reader keeps what it has read
        if labelling == self._asked or (is_read and labelling == self.dataset.labelling):
            return self
        other = self._unread()
        other._asked = labelling
        return other

    def for_model(self, trained: Trained) -> Self:
        """A copy whose examples suit a trained model, whatever their own size, rate or scale."""
        other = self._unread()
        other.trained, other._asked = trained, trained.labelling
        return other

    def _unread(self) -> Self:
        other = copy.copy(self)
        other.__dict__ = {k: v for k, v in vars(self).items() if not isinstance(v, Splits)}
        return other

    @property
    def dataset(self) -> Dataset:
        """The training and validation splits: all that a search sees."""
        return self.splits.dataset

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.splits.findings

    @property
    def test_split(self) -> Examples:
        assert self.splits.test is not None
        return self.splits.test

    def read_unlabelled(self) -> Examples | None:
        """Examples that only a teacher can say anything of."""
        return None
