"""The contract of a labelling. A task names the one that it learns from, and every reader asks it
which files there are and what is true of each."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import CLASSES, NORMAL, OBJECTS, VALUES, Examples
from hwnas.data.findings import Finding, listed
from hwnas.data.kinds import Resize
from hwnas.support.errors import require

if TYPE_CHECKING:
    from hwnas.data.audit.copies import Links
    from hwnas.data.layouts.layout import Layout
    from hwnas.data.splitting.splits import Source, Splits

BUILT_IN = {
    CLASSES: "hwnas.data.labellings.classes:Classes",
    NORMAL: "hwnas.data.labellings.normal:Normal",
    OBJECTS: "hwnas.data.objects.labelling:Objects",
    VALUES: "hwnas.data.labellings.values:Values",
}
"""Each is imported when it is named."""


class Targets(NamedTuple):
    """A row for each of some examples, and the name of their stratum."""

    stratum: str
    rows: NDArray[Any]

    @property
    def strata(self) -> NDArray[np.str_]:
        return np.full(len(self.rows), self.stratum)


class Labelling:
    """A way to state the truth. Where that is no class, an example has `targets`, and its label is
    only the stratum by which splits are carved.

    Attributes:
        known: The classes of the trained model that the data is read for, as by `evaluate`. The
            data may then have any few of them, in any order and in any split, and `applied` numbers
            them as the model does. It is None for a training.
        is_assumed: Nothing has asked for it or shown it yet, so it gives way to a likelier one.
    """

    name: ClassVar[str]
    known: tuple[str, ...] | None = None
    is_assumed = False

    reads_columns: ClassVar[bool] = False
    """Whether a recording's column of values holds the truth, and so is no sensor's."""

    has_faults: ClassVar[bool] = False
    """Whether its examples are normal but for any faults, which a reader moves to the test."""

    reads_annotations: ClassVar[bool] = False
    """Whether `layout` also reads an export of Edge Impulse, in place of that export's labels."""

    near_copy_caveat: ClassVar[str] = ""
    """What a score must say of itself where `true_copies` lets near-copies lie in two splits."""

    def require_keys(self, resize: Resize, unlabelled: str | None) -> None:
        """Refuses the keys of a reader of pictures that would falsify the truth, or do nothing."""

    def layout(self, path: Path, sheets: bool = True, as_in_0_5: bool = False) -> "Layout":
        """The files in a folder, or in a sheet of labels, by split and stratum. Without `sheets`, a
        folder's CSV files are examples."""
        raise NotImplementedError

    def of_label(self, label: str) -> Targets | None:
        """The targets that an export's label stands for. None where it is a class, or no truth."""
        return None

    def of_array(self, key: str, labels: NDArray[Any]) -> Targets | None:
        """The targets in the array of labels that is called `key`. None where they are classes."""
        return None

    def faults(self, labelled: Collection[tuple[str, str]]) -> set[str]:
        """The faults among the labels of these pairs of a split and a label."""
        return set()

    def require_strata(self, names: Collection[str], found: str) -> None:
        """Refuses the strata of the training examples, before those are cut or decoded further.
        `found` says what was read and skipped."""

    def applied(self, source: "Source") -> "Source":
        """What any reader has read, as the task learns from it."""
        return source

    def clues(self, source: "Source") -> tuple[Sequence[str], Sequence[Mapping[str, str]]]:
        """The examples' names and columns, without what must not be taken for their subject."""
        return source.names, source.columns

    def true_copies(self, source: "Source", links: "Links") -> "Links":
        """Those of the pairs that look like copies which must stay in one split."""
        return links

    def classes_in(self, examples: Examples, count: int) -> NDArray[np.bool_]:
        """For each example and each of `count` classes, whether the example has that class."""
        return np.asarray(examples.labels[:, None] == np.arange(count))

    def learns_from(self, examples: Examples) -> NDArray[np.bool_]:
        """Whether a training would take each example, so that more like it are worth collecting."""
        return np.ones(len(examples), bool)

    def summary(self, splits: "Splits") -> list[str]:
        """What `inspect` says of the targets."""
        return []

    def about_split(self, name: str, split: Examples, classes: Sequence[str]) -> Iterable[Finding]:
        """What is wrong with the targets of a split."""
        return ()

    def _label_of(self, name: str) -> int | None:
        """The known class of this name, or else the only one that differs in case or spacing."""
        known = self.known or ()
        for spelled in (str, str.casefold, _unspaced):
            labels = [i for i, other in enumerate(known) if spelled(other) == spelled(name)]
            if len(labels) == 1:
                return labels[0]
        return None

    def _all_known(self, labels: Mapping[str, int | None]) -> list[int]:
        """The known classes that some names stand for. It refuses a name that has none."""
        unknown = [f"'{name}'" for name, label in labels.items() if label is None]
        require(
            not unknown,
            f"The model does not know the class{'es' * (len(unknown) > 1)} {listed(unknown, 10)}. "
            f"Its classes are: {listed(self.known or (), 30)}. Rename or remove what it lacks, or "
            "teach it that with hwnas build --from.",
        )
        return [label for label in labels.values() if label is not None]


def _unspaced(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def labelling_named(name: str) -> Labelling:
    """A built-in labelling, or that of an import path such as `my_module:Masks`."""
    labelling: Labelling = resolve_name(BUILT_IN.get(name, name))()
    return labelling
