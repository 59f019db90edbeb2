"""One class for each example, from its folder, a sheet or a column."""

from collections.abc import Collection
from pathlib import Path

from hwnas.data.dataset import CLASSES
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.layout import Layout, find_layout
from hwnas.data.layouts.other_tasks import require_classes
from hwnas.support.errors import require


class Classes(Labelling):
    name = CLASSES

    def layout(self, path: Path, sheets: bool = True, as_in_0_5: bool = False) -> Layout:
        return find_layout(path, sheets, as_in_0_5)

    def require_strata(self, names: Collection[str], found: str) -> None:
        require_classes(names)
        require(len(names) > 1, f"The training data needs two classes or more. {found}".strip())
