"""A kind of input: how files become its examples, how those are varied and shown, and how a device
prepares them."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hwnas.architecture import FrontEnd, Shape
from hwnas.data.augmentation import Augmentation
from hwnas.data.findings import Finding
from hwnas.data.stored import Images, StoredExamples
from hwnas.support.errors import HwnasError

BUILT_IN = {
    "pictures": "hwnas.data.pictures.kind:Pictures",
    "sensors": "hwnas.data.sensors.kind:Sensors",
    "sounds": "hwnas.data.sounds.kind:Sounds",
    "values": "hwnas.data.arrays.kind:Values",
}
"""Each is imported when it is named, so that no kind pays for another's libraries."""
UNCHANGED = "Unchanged"
EXHIBIT_SIDE, BLANKS = 96, 50

Resize = Literal["stretch", "center_crop"]
Traits = Mapping[tuple[str, str], NDArray[Any]]
"""A number for each example, under the words for less and for more of it: darker and brighter."""


class UnreadableError(Exception):
    """Why one file is skipped."""


class Display(NamedTuple):
    """A JPEG, and for a sound a WAV file."""

    picture: bytes
    sound: bytes | None = None

    def encoded(self) -> dict[str, Any]:
        """Its files in base 64, as a report stores them."""
        return {
            name: file and base64.b64encode(file).decode() for name, file in self._asdict().items()
        }


@dataclass(frozen=True)
class ModelInput:
    """What a trained model takes.

    Attributes:
        contract: The `input` of its card, with the entries that its kind put there.
        step: The frames from one decision of its stream to the next.
        as_in_0_5: Release 0.5 trained it, so files are read as they were then.
    """

    contract: Mapping[str, Any]
    step: int = 1
    as_in_0_5: bool = False

    @property
    def shape(self) -> Shape:
        return Shape(*self.contract["shape"])


class Stretch(NamedTuple):
    """An unbroken part of a long recording. `inputs` yields, in batches, those that a stream runs
    the model on, and `seconds` gives the time of such an input's middle from its number."""

    inputs: Iterator[Images]
    seconds: Callable[[int], float]


class InputKind:
    """How files become a model's input. A reader gives an instance to its examples as their
    `origin`. The defaults suit examples of one shape, which are neither resized nor streamed.

    For `samples`, the macro `defines` of `c_template` must give `MODEL_SAMPLES`, `MODEL_CHANNELS`,
    the type `model_sample`, and `MODEL_LOAD`, which names the loader. If the stored examples are
    already the device's integers, set `zero_level` and `scaling`.

    Attributes:
        name: The `kind` of the card's `input`.
    """

    name: ClassVar[str]
    noun: ClassVar[str] = "example"
    file_noun: ClassVar[str | None] = "file"
    """What `predict` calls the files that `load` reads. None where it reads none."""
    c_template: ClassVar[str | None] = None
    """Jinja macros that give its C, as `backends/firmware/input.j2` describes them. None takes the
    template in that folder which has the kind's name."""
    resizable: ClassVar[bool] = False
    zero_level: ClassVar[int | None] = None
    """The int8 that a network's zero is, where the device's input is the stored integers."""
    scaling: ClassVar[tuple[float, float] | None] = None
    """The data set's offset and scale, where they do not depend on the data."""
    least_batch: ClassVar[int] = 0
    """Smaller training batches are filled up with other examples."""
    quiet_draws: ClassVar[int | None] = None
    """The quiet examples for each one of an event's class, where `drawn` sets the classes' shares.
    A loss then allows for that ratio, and needs no weights."""
    is_stream: ClassVar[bool] = False
    """Whether its examples are windows of recordings, which a device takes in as they arrive.
    Such a kind derives from `Signals`, which plays its recordings through a stream."""
    front_ends: Sequence[FrontEnd] = ()
    """The front ends that a search may choose from. The first made the stored examples."""
    quiet: Sequence[int] = ()
    """The labels of the classes that are no event in a stream."""
    backgrounds: Sequence[int] = ()
    """The quiet classes with long recordings. More of them is held out, to count false alarms."""
    is_quiet_made_up = False
    """Whether the reader made up the quiet class, since the data had none."""
    faster_front_end: ClassVar[str] = ""
    """Which keys to change if the front end cannot keep up on a board."""

    @classmethod
    def load(cls, file: str, model: ModelInput) -> Images | list[Stretch]:
        """The HWC input that the device would make of a file, in the units of the stored examples,
        or the stretches of a long recording. It raises `UnreadableError` for any other file."""
        raise UnreadableError(f"{cls.name} are not read from files")

    def contract(self, shape: Shape) -> dict[str, Any]:
        """Its entries of the card's `input`, as plain JSON. Add those that `load` and the C
        need."""
        entries = {"colour": "none", "kind": self.name}
        if (path := f"{type(self).__module__}:{type(self).__qualname__}") not in BUILT_IN.values():
            entries["class_path"] = path
        return entries | ({"c_template": self.c_template} if self.c_template else {})

    def samples(self, split: StoredExamples) -> NDArray[Any] | None:
        """The int16 or float32 samples from which the C loader makes each example. `export` runs
        the loader on them. With None it is handed finished inputs."""
        return None

    def excerpts(self, split: StoredExamples) -> Sequence[str | None]:
        """For each example, a digest of a part of it that a trimmed copy would still have."""
        return [None] * len(split)

    def search_shape(self, stored: Shape) -> Shape:
        """The input that a search lays its space out for."""
        return stored

    def offers(self, stored: Shape, wanted: Shape) -> bool:
        """Whether `fitted` can make the wanted shape."""
        return stored == wanted

    def fitted(self, split: StoredExamples, shape: Shape) -> Iterator[Images]:
        """The examples in another shape, for training."""
        raise HwnasError(f"These {self.name} are {split.shape}, and cannot become {shape}.")

    def on_device(self, split: StoredExamples, shape: Shape) -> Iterator[Images]:
        """The examples in another shape, exactly as the device's loader makes them."""
        return self.fitted(split, shape)

    def findings(self, train: StoredExamples, remedy: str) -> list[Finding]:
        """What suggests that the data is of another kind. `remedy` is the reader's advice."""
        return []

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        """Refuses the keys of the augmentation that cannot act on it."""
        augmentation.require_only(("flip", "upside_down"), self.name.capitalize())

    @property
    def usual(self) -> Mapping[str, Any]:
        """What null keys of the augmentation become, unless a trial finds that they do harm.
        Of two that only harm together, it keeps the first."""
        return {}

    def untried(
        self, given: Mapping[str, Any], has_time: Callable[[float], bool]
    ) -> Mapping[str, float]:
        """What further null keys of the augmentation become, with no trial. `given` has each key's
        value so far, and `has_time` says whether so many seconds may be spent."""
        return {}

    def drawn(self, split: StoredExamples, rng: np.random.Generator) -> NDArray[np.int64]:
        """The rows of one epoch in their order, as many as the split has."""
        return rng.permutation(len(split))

    def mined(self, split: StoredExamples) -> NDArray[np.bool_]:
        """Marks the quiet examples among which a training looks for hard negatives."""
        return np.zeros(len(split), bool)

    def varied(
        self,
        split: StoredExamples,
        rows: NDArray[np.int64],
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> Images | None:
        """Augmented training examples. None leaves augmentation to the changes for pictures."""
        return None

    def on_stored(self, augmentation: Augmentation) -> Augmentation:
        """The part of the augmentation that `varied` leaves to be done on a batch, as pictures."""
        return augmentation

    def clutter(self, shape: Shape) -> Images:
        """Examples of nothing, for a kind that takes `augmentation.clutter`."""
        raise NotImplementedError

    def faults(self, split: StoredExamples) -> Iterator[tuple[str, Images]]:
        """The examples under each named fault of a real device."""
        return iter(())

    def blanks(self, shape: Shape) -> Images | None:
        """Inputs with nothing in them, of which a model should not be sure."""
        return None

    def traits(self, split: StoredExamples) -> Traits:
        """Numbers that describe each example's conditions, such as its brightness. `evaluate`
        reports the conditions that the training data lacked."""
        return {}

    def display(self, split: StoredExamples, position: int) -> Display:
        """One example, as the report shows it."""
        values = split.images(slice(position, position + 1))[0]
        if values.dtype != np.uint8:
            values = np.interp(values, (values.min(), values.max()), (0, 255))
        pixels = values if values.shape[2] == 3 else values.mean(axis=2)
        image = Image.fromarray(pixels.astype(np.uint8))
        image.thumbnail((EXHIBIT_SIDE, EXHIBIT_SIDE))
        return Display(as_jpeg(image))


def kind_named(name: str) -> type[InputKind]:
    """The class of a built-in kind, or that of an import path such as `my_module:Radar`."""
    try:
        kind: type[InputKind] = resolve_name(BUILT_IN.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise HwnasError(
            f"The kind of input {name} cannot be imported ({error}). Define it at the top of a "
            "module on the PYTHONPATH."
        ) from error
    return kind


def kind_of(contract: Mapping[str, Any]) -> type[InputKind]:
    """The kind of a stored model's `input`."""
    return kind_named(contract.get("class_path") or contract["kind"])


def as_jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()
