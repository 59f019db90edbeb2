"""A search space is a tree of decisions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Architecture, Backbone, FrontEnd, TaskShape
from hwnas.support.errors import require
from hwnas.support.parts import Part
from hwnas.trials.evaluator import Lookup
from hwnas.trials.trial import Choices, Costs, Value


@dataclass(frozen=True)
class Knob:
    """One decision, with its `name` and its possible `values`.

    Attributes:
        ordered: Whether the values rise, so that neighbours are expected to behave alike.
        quantization: Whether it is a bit-width, which PPO's second actor decides.
    """

    name: str
    values: tuple[Value, ...]
    ordered: bool = False
    quantization: bool = False

    def nearest(self, wish: Value) -> Value:
        """The value nearest to a wish. A text that it lacks gives its first value."""
        if isinstance(wish, str):
            return wish if wish in self.values else self.values[0]
        return min(self.values, key=lambda value: abs(float(value) - float(wish)))


class Prospect(NamedTuple):
    """A leaf that is worth a try.

    Attributes:
        promise: The logit of its score, as expected before any training, up to a constant.
        family: Promises of one family are likely to be off by the same amount.
        doubt: The standard deviation of that amount.
    """

    knobs: Choices
    promise: float = 0.0
    family: str = ""
    doubt: float = 0.15


def checked_values(name: str, values: Sequence[Value]) -> tuple[Value, ...]:
    require(len(values) > 0, f"{name} needs at least one value.")
    require(len(set(values)) == len(values), f"{name} lists a value twice: {list(values)}.")
    return tuple(values)


def size_knob(name: str, key: str, values: Sequence[int], most: int) -> Knob:
    """`key` is the config key that an error names."""
    require(all(1 <= v <= most for v in values), f"{key} must lie in 1 to {most}: {list(values)}.")
    return Knob(name, checked_values(key, sorted(values)), ordered=True)


def bits_knob(name: str, values: Sequence[int]) -> Knob:
    return Knob(name, checked_values("space.bits", sorted(values)), quantization=True)


class Space(Part, ABC):
    """A tree of decisions. A prefix maps the knobs decided so far to their values, in order, and a
    leaf is a complete prefix. Subclasses set `knobs` to every `Knob` that can occur."""

    knobs: tuple[Knob, ...]

    builds_networks = False
    """True where hwnas can build, cost and train the members."""

    grows_by_layers = False
    """True where a `depth` knob comes first, and each prefix of layers is then a network."""

    @abstractmethod
    def next_knob(self, prefix: Choices) -> Knob | None:
        """The next decision with the values that are open at this prefix, or None at a leaf."""

    def features(self, prefix: Choices) -> NDArray[np.float64]:
        """The paper's encoding: one-hot knobs, then for each bit-width a flag that it is not the
        lowest. What is undecided or absent is zero."""
        flags = [
            prefix.get(knob.name) == value
            for knob in self.knobs
            for value in (knob.values[1:] if knob.quantization else knob.values)
        ]
        return np.array(flags, dtype=np.float64)

    def costs(self, knobs: Choices) -> Costs:
        """Costs that the space itself knows, as a table does."""
        return {}

    def known_scores(self, column: str | None = None) -> Mapping[tuple[Value, ...], float] | None:
        """Each leaf's score, where a look-up stands in for training. No proposer may ask."""
        return None

    def lookup(self, rungs: bool) -> Lookup | None:
        """An evaluator of the known scores, and with `rungs` of any from earlier in a training."""
        return None if (scores := self.known_scores()) is None else Lookup(scores)

    def depth(self, knobs: Choices) -> int:
        """The group that Mondrian filters and the report's coverage by depth use."""
        return 0

    def ladders(self) -> Iterator[Iterable[Choices]]:
        """Shapes that are known to train well, best first, for `Guided`'s `starts`. Each shape is a
        list of leaves from large to small, of which a search tries the first that fits."""
        return iter(())

    def ranked_starts(self) -> Iterable[Choices]:
        """Leaves that are known to train well, the most accurate after a full training first."""
        return chain.from_iterable(self.ladders())

    def shortlist(self, fits: Callable[[Choices], bool]) -> list[Prospect]:
        """The promising leaves that `fits` accepts, for `BestFirst`. By default they come from
        `ladders`."""
        starts = [*self.ranked_starts()]
        return [Prospect(one, -rank / len(starts)) for rank, one in enumerate(starts) if fits(one)]

    def better_if_long(self, start: Choices) -> Iterable[Choices]:
        """Leaves that learn more slowly than this start but end higher, the best first."""
        return ()

    def holds(self, knobs: Choices) -> bool:
        """Whether these knobs are a leaf of the space."""
        return self.complete(knobs, np.random.default_rng(0)) == knobs

    def ends_step(self, prefix: Choices) -> bool:
        """Whether a tree search may stop here. It may not amid the decisions of one layer."""
        return True

    def children(self, prefix: Choices) -> list[Choices]:
        """The prefixes one step further on: the edges that a tree search follows."""
        knob = self.next_knob(prefix)
        found: list[Choices] = []
        for child in ({**prefix, knob.name: value} for value in knob.values) if knob else ():
            found += [child] if self.ends_step(child) else self.children(child)
        return found

    def is_buildable(self, prefix: Choices) -> bool:
        """Whether it has costs and can be evaluated: a leaf, or a partial network."""
        return self.next_knob(prefix) is None

    def sample(self, rng: np.random.Generator) -> Choices:
        """A random leaf, with each decision uniform."""
        return self.complete({}, rng)

    def complete(self, wanted: Choices, rng: np.random.Generator) -> Choices:
        """The leaf that takes the wanted values where they are open, and random ones elsewhere."""
        prefix: dict[str, Value] = {}
        while knob := self.next_knob(prefix):
            value = wanted.get(knob.name)
            if value is None or value not in knob.values:
                value = knob.values[int(rng.random() * len(knob.values))]
            prefix[knob.name] = value
        return prefix

    def changes(self, knobs: Choices) -> list[tuple[str, Value]]:
        """Every way to give one knob of a leaf another value."""
        return [
            (knob.name, value)
            for knob in self.knobs
            if knob.name in knobs
            for value in knob.values
            if value != knobs[knob.name]
        ]

    def mutate(self, knobs: Choices, rng: np.random.Generator) -> Choices:
        """Gives one knob another value. Decisions that this opens or rules out are redrawn."""
        free = [knob for knob in self.knobs if knob.name in knobs and len(knob.values) > 1]
        while free:
            knob = free.pop(rng.integers(len(free)))
            others = [value for value in knob.values if value != knobs[knob.name]]
            child = self.complete({**knobs, knob.name: others[rng.integers(len(others))]}, rng)
            if child != knobs:  # the other value may be closed at this place in the tree
                return child
        return knobs

    def leaves(self, prefix: Choices | None = None) -> Iterator[Choices]:
        """Every leaf below a prefix."""
        prefix = prefix or {}
        knob = self.next_knob(prefix)
        if knob is None:
            yield prefix
            return
        for value in knob.values:
            yield from self.leaves({**prefix, knob.name: value})


class NetworkSpace(Space):
    """A space whose members hwnas can build, cost and train."""

    builds_networks = True

    sources: Sequence[Backbone] = ()
    """The pretrained networks that its architectures start from."""

    def for_task(self, task: TaskShape, resizable: bool) -> "NetworkSpace":
        """The space to search on some data, for spaces whose knobs depend on it."""
        return self

    def for_frame(self, frame: tuple[int, int]) -> "NetworkSpace":
        """The space without the resolutions that a camera of this width and height cannot fill."""
        return self

    def for_front_ends(self, task: TaskShape, front_ends: Sequence[FrontEnd]) -> "NetworkSpace":
        """The space to search on sounds or sensors. By default their features are an array."""
        require(
            len(front_ends) == 1,
            f"{type(self).__name__} cannot choose among hops and bands. Give one of each.",
        )
        return self.for_task(task, resizable=False)

    @abstractmethod
    def architecture(self, knobs: Choices, task: TaskShape) -> Architecture:
        """The network for these knobs. `task` gives its input shape and its head."""
