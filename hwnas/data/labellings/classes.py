"""One class for each example, from its folder, a sheet or a column."""

import copy
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hwnas.data.dataset import CLASSES
from hwnas.data.findings import Finding
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.layout import Layout, find_layout, layout_of_one
from hwnas.data.layouts.other_tasks import refuse_quantities, require_classes
from hwnas.data.layouts.quiet import is_quiet, plain_name, quiet_labels
from hwnas.data.layouts.value_sheets import refuse_value_sheets
from hwnas.support.errors import require

if TYPE_CHECKING:
    from hwnas.data.splitting.splits import Source


class Classes(Labelling):
    name = CLASSES

    def layout(self, path: Path, sheets: bool = True, as_in_0_5: bool = False) -> Layout:
        def is_class(name: str) -> bool:
            return self._label_of(name) is not None or is_quiet(plain_name(name))

        doubts = refuse_value_sheets(path) if self.is_assumed and sheets and not as_in_0_5 else []
        one = layout_of_one(path, is_class) if self.known else None
        layout = one or find_layout(path, sheets, as_in_0_5, self.is_assumed, bool(self.known))
        layout.findings += doubts
        return layout

    def require_strata(self, names: Collection[str], found: str) -> None:
        if self.known:
            require(names, f"No example has a class. {found}".strip())
            return
        require_classes(names)
        if self.is_assumed:
            refuse_quantities(names)
        require(len(names) > 1, f"The training data needs two classes or more. {found}".strip())

    def applied(self, source: "Source") -> "Source":
        """Numbers the classes as a trained model does. To a stream, any name for a quiet class
        means one of the model's."""
        if not self.known:
            return source
        kind, findings = copy.copy(source.train.kind), [*source.findings]
        kind.quiet = quiet_labels(self.known) if kind.is_stream else ()
        labels = {name: self._label_of(name) for name in source.class_names}
        for name in (name for name, label in labels.items() if label is None):
            if kind.quiet and is_quiet(plain_name(name)):
                labels[name] = kind.quiet[0]
                given = "Background" if name == "nothing" else f"'{name}'"  # as its reader calls it
                text = f"{given} counts as the model's quiet class '{self.known[kind.quiet[0]]}'."
                findings.append(Finding("quiet_class", 1, text))
        numbers = np.array(self._all_known(labels), np.int64)
        splits: dict[str, Any] = {
            name: replace(split, labels=numbers[split.labels], origin=kind)
            for name, split in source.given.items()
        }
        return replace(source, class_names=self.known, findings=tuple(findings), **splits)
