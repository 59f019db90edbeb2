"""Normal examples, which train and calibrate, and any faults, which only test."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import NORMAL, Examples
from hwnas.data.findings import listed
from hwnas.data.labellings.base import Labelling
from hwnas.data.labellings.normal_folders import normal_layout
from hwnas.data.layouts.layout import Layout, find_layout
from hwnas.data.layouts.normal_names import as_mode, faults_among, is_flag
from hwnas.data.layouts.sheet_places import sheets_beside_files
from hwnas.support.errors import require
from hwnas.support.wording import counted

if TYPE_CHECKING:
    from hwnas.data.audit.copies import Links
    from hwnas.data.splitting.splits import Source, Splits


class Normal(Labelling):
    """The strata are the normal modes and the faults. An example's target is 1 for a fault."""

    name, has_faults = NORMAL, True

    def layout(self, path: Path, sheets: bool = True, as_in_0_5: bool = False) -> Layout:
        if sheets and (path.is_file() or sheets_beside_files(path)):
            return find_layout(path)
        layout = normal_layout(path, self.known or ())
        require("train" in layout.files, f"{path} has no normal examples to train on.")
        return layout

    def faults(self, labelled: Collection[tuple[str, str]]) -> set[str]:
        return faults_among(labelled, self.known)

    def require_strata(self, names: Collection[str], found: str) -> None:
        require(names, f"There are no normal examples to train on. {found}".strip())

    def applied(self, source: "Source") -> "Source":
        given, names = source.given, source.class_names
        pairs = {(split, names[i]) for split, own in given.items() for i in np.unique(own.labels)}
        faults = self.faults(pairs)
        early = sorted({name for split, name in pairs if name in faults and split != "test"})
        require(
            self.known or not early,
            f"Faults may only test an anomaly detector, but {listed(early)} would train it. Move "
            "them to the test split.",
        )
        is_fault = np.array([name in faults for name in names], np.int64)
        marked: dict[str, Any] = {
            k: replace(v, targets=is_fault[v.labels]) for k, v in given.items()
        }
        each = np.concatenate([split.targets for split in marked.values()])
        # A fault is no easier to find for sharing a recording with normal training examples.
        for field in ("keys", "uncut"):
            keys = zip(getattr(source, field), each, strict=False)
            marked[field] = [("fault", key) if key and own else key for key, own in keys]
        shown = (("fault " * is_flag(n) + n if n in faults else as_mode(n)) for n in names)
        only_tested = () if self.known else tuple(np.flatnonzero(is_fault).tolist())
        return replace(source, class_names=tuple(shown), only_tested=only_tested, **marked)

    def true_copies(self, source: "Source", links: "Links") -> "Links":
        """A picture with a small defect looks like a copy of a normal one."""
        is_fault = np.concatenate([split.targets for split in source.given.values()])
        return links[:, is_fault[links[0]] == is_fault[links[1]]]

    def learns_from(self, examples: Examples) -> NDArray[np.bool_]:
        return np.asarray(examples.targets == 0)

    def summary(self, splits: "Splits") -> list[str]:
        source = splits.source
        counts = np.bincount(np.concatenate([split.labels for split in source.given.values()]))
        sides: tuple[list[str], list[str]] = [], []
        for label in np.flatnonzero(counts):
            sides[label in source.only_tested].append(
                f"{source.class_names[label]} ({counts[label]:,})"
            )
        modes, faults = sides
        lines = [f"Normal: {listed(modes, 16)}."]
        if len(modes) > 1:
            lines[0] += f" Each split has its share of these {counted(len(modes), 'mode')}."
        if faults:
            return [*lines, f"Faults, which only test the model: {listed(faults, 16)}."]
        return [*lines, "There are no faults, so the test can only count false alarms."]
