"""The contract of a labelling. A task names the one that it learns from, and every reader asks it
which files there are and what is true of each."""

from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar

from hwnas.data.dataset import CLASSES, OBJECTS
from hwnas.data.kinds import Resize

if TYPE_CHECKING:
    from hwnas.data.layouts.layout import Layout
    from hwnas.data.splitting.splits import Source, Splits

BUILT_IN = {
    CLASSES: "hwnas.data.labellings.classes:Classes",
    OBJECTS: "hwnas.data.objects.labelling:Objects",
}
"""Each is imported when it is named."""


class Labelling:
    """A way to state the truth. Where that is no class, an example has `targets`, and its label is
    only the stratum by which splits are carved.

    Attributes:
        known: The classes of the trained model that the data is read for, as by `evaluate`. The
            data may then have any few of them, in any order and in any split, and `applied` numbers
            them as the model does. It is None for a training.
    """

    name: ClassVar[str]
    known: tuple[str, ...] | None = None

    reads_annotations: ClassVar[bool] = False
    """Whether `layout` also reads an export of Edge Impulse, in place of that export's labels."""

    def require_keys(self, resize: Resize, unlabelled: str | None) -> None:
        """Refuses the keys of a reader of pictures that would falsify the truth, or do nothing."""

    def layout(self, path: Path, sheets: bool = True, as_in_0_5: bool = False) -> "Layout":
        """The files in a folder, or in a sheet of labels, by split and stratum. Without `sheets`, a
        folder's CSV files are examples."""
        raise NotImplementedError

    def require_strata(self, names: Collection[str], found: str) -> None:
        """Refuses the strata of the training examples, before those are cut or decoded further.
        `found` says what was read and skipped."""

    def applied(self, source: "Source") -> "Source":
        """What any reader has read, as the task learns from it."""
        return source

    def summary(self, splits: "Splits") -> list[str]:
        """What `inspect` says of the targets."""
        return []


def labelling_named(name: str) -> Labelling:
    """A built-in labelling, or that of an import path such as `my_module:Masks`."""
    labelling: Labelling = resolve_name(BUILT_IN.get(name, name))()
    return labelling
