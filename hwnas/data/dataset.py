"""Decoded examples in memory, and how they are split."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape, TaskShape
from hwnas.backends.integer_model import Affine
from hwnas.data.kinds import InputKind, Resize, kind_named
from hwnas.data.levels import Levels
from hwnas.data.spill import gathered
from hwnas.data.stored import BATCH_ELEMENTS as BATCH_ELEMENTS
from hwnas.data.stored import Images as Images
from hwnas.data.stored import StoredExamples
from hwnas.runs.identity import images_digest
from hwnas.support.errors import require
from hwnas.support.seeding import generator

VALIDATION_FRACTION = 0.2
MAX_VALIDATION, MAX_UNLABELLED = 5000, 20_000
MAX_CLASSES, MAX_SIDE = 1000, 1024
CLASSES = "classes"  # the usual labelling
OBJECTS = "objects"
NO_CLASS = ""  # the stratum of examples whose targets have none. Its label follows the classes'
VALUES = "values"
NORMAL = "normal"  # normal examples, and any faults to test on
FAR_FROM_ZERO = 5.0  # standard deviations

Bounds = tuple[float, float]
"""The least and the greatest value that a network is given. Others are clipped to them."""


@dataclass(frozen=True)
class Examples(StoredExamples):
    """Labelled examples.

    Attributes:
        indices: Where each lay in the data as it was read. They outlast copies and resizing.
        groups: One number for all the examples of an object, a recording or a subject.
        leaked: Whether each one's group is also in an earlier split.
        maps: A teacher's CHW map of what it sees in each, or zeros where it has not looked.
        beliefs: The teacher's chance of each class, likewise.
        learned: Marks the validation examples that inherited weights were trained on.
        origin: Their kind of input. None means pictures if they are uint8, and else values.
        bounds: A reader may give them for its training examples. They then hold for every split.
        targets: A row for each example of a task whose answer is no class. `labels` are then only
            the strata by which splits are carved, and may all be 0.
        is_empty: Marks those with nothing to find, such as pictures without objects.
    """

    indices: NDArray[np.int64]
    groups: NDArray[np.int64] | None = None
    leaked: NDArray[np.bool_] | None = None
    maps: NDArray[np.float16] | None = None
    beliefs: NDArray[np.float32] | None = None
    learned: NDArray[np.bool_] | None = None
    origin: InputKind | None = None
    bounds: Bounds | None = None
    targets: NDArray[Any] | None = None
    is_empty: NDArray[np.bool_] | None = None

    @classmethod
    def of(
        cls, images: Images, labels: NDArray[Any], targets: NDArray[Any] | None = None
    ) -> "Examples":
        """Makes examples from NHWC images and their labels. With `targets`, the labels only
        stratify the splits, and may all be 0."""
        rows = np.arange(len(images))
        return cls(images, rows, np.asarray(labels, dtype=np.int64), rows, targets=targets)

    @property
    def kind(self) -> InputKind:
        return (
            self.origin or kind_named("pictures" if self.source.dtype == np.uint8 else "values")()
        )

    @property
    def group_numbers(self) -> NDArray[np.int64]:
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def group_count(self) -> int:
        return len(np.unique(self.group_numbers))

    @property
    def is_clean(self) -> NDArray[np.bool_]:
        """Marks those with no relative in an earlier split."""
        return np.ones(len(self), bool) if self.leaked is None else ~self.leaked

    @property
    def leaked_count(self) -> int:
        return 0 if self.leaked is None else int(self.leaked.sum())

    @property
    def can_score(self) -> bool:
        """Whether they could tell a good model from one that always gives the same answer."""
        if self.is_empty is not None:
            return not self.is_empty.all()
        return len(np.unique(self.labels)) >= (2 if self.targets is None else 1)

    def subset(self, chosen: NDArray[np.bool_]) -> "Examples":
        shared = "source", "origin", "bounds"
        each = {k: v for k, v in vars(self).items() if k not in shared and v is not None}
        return replace(self, **{name: values[chosen] for name, values in each.items()})

    def in_memory(self) -> "Examples":
        return self.holding(self.images())

    def resized(self, shape: Shape) -> "Examples":
        if shape == self.shape:
            return self
        return self.holding(gathered(self.kind.fitted(self, shape), shape, self.source.dtype.type))

    def holding(self, images: Images) -> "Examples":
        return replace(self, source=images, rows=np.arange(len(self)))

    def contents(self) -> Iterator[bytes]:
        yield self.labels.tobytes()
        if self.targets is not None:
            yield self.targets.tobytes()
        yield from (chunk.tobytes() for chunk in self.chunks())

    def divide(self, count: int, seed: int, purpose: str) -> tuple["Examples", "Examples"]:
        """About `count` examples with each class in proportion and present, and the rest."""
        rng = generator(seed, purpose)
        chosen = np.zeros(len(self), dtype=bool)
        for label in np.unique(self.labels):
            members = rng.permutation(np.flatnonzero(self.labels == label))
            chosen[members[: max(1, round(len(members) * count / len(self)))]] = True
        return self.subset(chosen), self.subset(~chosen)


@dataclass(frozen=True)
class Dataset:
    """Everything that a search may see. A network reads `(image - offset) / scale`, of an image
    that is clipped to `bounds`.

    The offset is zero wherever it can be, so that convolutions pad with the data's own zero and an
    exported model takes the raw values.
    """

    train: Examples
    validation: Examples
    class_names: tuple[str, ...]
    offset: float = 0.0
    scale: float = 128.0
    balanced_metric: bool = False  # score by the mean of the classes' accuracies
    notes: tuple[str, ...] = field(default=(), compare=False)
    levels: Levels | None = None  # how deep pictures became 8-bit
    unlabelled: Examples | None = None  # their labels mean nothing
    teaching: str | None = None  # a digest of the teacher and of what it learned from
    bounds: Bounds | None = None
    labelling: str = CLASSES
    is_judged: bool = False  # whether `validation` already has what a task makes up for scoring

    @property
    def kind(self) -> InputKind:
        return self.train.kind

    @property
    def resizable(self) -> bool:
        return self.kind.resizable

    def resized(self, shape: Shape) -> "Dataset":
        return replace(
            self,
            train=self.train.resized(shape),
            validation=self.validation.resized(shape),
            unlabelled=self.unlabelled and self.unlabelled.resized(shape),
        )

    def input_contract(self, shape: Shape, resize: Resize, tensor: Affine) -> dict[str, Any]:
        """The card's `input`: how a file becomes a model's input of this shape and meaning."""
        levels = {"levels": self.levels._asdict()} if self.levels else {}
        entries = {"shape": [*shape], **self.kind.contract(shape), "resize": resize}
        return entries | levels | asdict(tensor)

    def digest(self, *splits: Examples) -> str:
        """A hash of the given splits, or else of the training and validation splits."""
        pieces = (p for split in splits or (self.train, self.validation) for p in split.contents())
        sizes = TaskShape(self.train.shape, len(self.class_names))
        return images_digest(sizes, self.offset, self.scale, self.balanced_metric, pieces)


def require_examples(train: Examples, class_names: tuple[str, ...], least: int) -> None:
    """`least` is one for each split that is still to be carved from `train`, and one for itself."""
    counts = np.bincount(train.labels, minlength=len(class_names))
    if train.targets is not None:
        require(counts.max() >= least, f"The data needs at least {least} training examples.")
        return
    require(len(class_names) > 1, f"The data needs two classes or more; it has {class_names}.")
    scarce = [name for name, count in zip(class_names, counts, strict=True) if count < least]
    require(
        not scarce,
        f"{len(scarce)} of {len(counts)} classes have fewer than {least} training examples: "
        f"{', '.join(scarce[:10])}. Add examples to them, or remove them.",
    )


def make_dataset(train: Examples, validation: Examples, class_names: tuple[str, ...]) -> Dataset:
    """A data set with the scaling of its kind of input, or else that of the training values."""
    dataset = Dataset(train, validation, class_names, bounds=train.bounds)
    if (scaling := dataset.kind.scaling) is None:
        return _standardized(dataset)
    return replace(dataset, offset=scaling[0], scale=scaling[1])


def _standardized(dataset: Dataset) -> Dataset:
    train = dataset.train
    size = len(train) * train.shape.elements

    def chunks() -> Iterator[Images]:
        return (chunk.clip(*train.bounds) if train.bounds else chunk for chunk in train.chunks())

    mean = sum(float(chunk.sum(dtype=np.float64)) for chunk in chunks()) / size
    squares = sum(float(np.square(chunk - np.float64(mean)).sum()) for chunk in chunks())
    require(squares > 0, f"Every value in the training examples is {mean:g}.")
    deviation = (squares / size) ** 0.5
    return replace(dataset, offset=mean * (abs(mean) > FAR_FROM_ZERO * deviation), scale=deviation)
