"""What is in a data set and what is wrong with it, as `hwnas inspect` prints it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hwnas.architecture import Shape
from hwnas.data.dataset import NO_CLASS
from hwnas.data.findings import Finding, listed, skipped_lines
from hwnas.data.labellings.base import labelling_named

if TYPE_CHECKING:  # it imports SciPy, which a refused command need not wait for
    from hwnas.data.splitting.splits import Splits

CLASSES_SHOWN = 30


@dataclass(frozen=True)
class Inspection:
    """What `hwnas inspect` prints.

    Attributes:
        reader: The reader's class, as the key `data` names it.
        shape: The shape of an example, once it is read.
        kind: `pictures`, which may be resized, `values`, `sounds` or `sensors`.
        sizes: In a sample of the files, how many have each size or sample rate. It is empty for
            arrays.
        classes: The names of the classes. It is empty for data with targets.
        counts: The examples of each split, by class.
        groups: How many groups each split has. An example that is in none counts as one.
        carved: The splits that hwnas made itself.
        skipped: Why each file was left out.
        notes: For sounds and sensors, how the recordings were cut.
        task: The name of the task that it is read for.
        targets: Sentences about the truth, if that is not a class.
        findings: What is wrong with the data, or worth knowing about it.
    """

    reader: str
    shape: Shape
    kind: str
    sizes: Mapping[str, int]
    classes: Sequence[str]
    counts: Mapping[str, Mapping[str, int]]
    groups: Mapping[str, int]
    carved: Sequence[str]
    skipped: Mapping[str, str]
    findings: Sequence[Finding]
    notes: Sequence[str] = ()
    task: str = "Classify"
    targets: Sequence[str] = ()

    def __repr__(self) -> str:
        return self.text()

    def text(self, everything: bool = False) -> str:
        """The printed text. With `everything`, it lists each class, case and skipped file."""
        total = sum(sum(counts.values()) for counts in self.counts.values())
        classes = f" in {len(self.classes):,} classes" if self.classes else ""
        lines = [f"{total:,} images{classes}, read by {self.reader} as {self.shape} {self.kind}."]
        lines = [*self.notes] or lines
        if sample := sum(self.sizes.values()):
            shares = [f"{size} ({count / sample:.0%})" for size, count in self.sizes.items()]
            what = "rates" if self.notes else "sizes"
            lines.append(f"Stored {what}, of {sample:,} files: {listed(shares)}.")
        if self.targets:
            lines += [f"The task is {self.task}.", *self.targets]
        lines += ["", *self._table(None if everything else CLASSES_SHOWN), ""]
        if everything:
            lines += [f"Skipped {path}: {why}" for path, why in self.skipped.items()]
        else:
            lines += skipped_lines(self.skipped)
        for finding in self.findings:
            lines.append(f"- {finding.text if everything else finding}")
            lines += [f"    {', '.join(case)}" for case in finding.cases if everything]
        return "\n".join(lines if self.findings else [*lines, "No findings."])

    def _table(self, most: int | None) -> list[str]:
        splits, shown = self.counts.values(), self.classes[:most]
        rows = [
            [
                "class" if self.classes else "",
                *(name + " (carved)" * (name in self.carved) for name in self.counts),
            ]
        ]
        rows += [[name, *(f"{counts[name]:,}" for counts in splits)] for name in shown]
        if rest := self.classes[len(shown) :]:
            rows.append([f"{len(rest):,} more", *(f"{sum(c[n] for n in rest):,}" for c in splits)])
        rows.append(["all examples", *(f"{sum(counts.values()):,}" for counts in splits)])
        rows.append(["all groups", *(f"{count:,}" for count in self.groups.values())])
        return aligned(rows)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table whose first column has names."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([n.ljust(first), *map(str.rjust, row, widths)]).rstrip() for n, *row in rows]


def inspection(reader: str, splits: "Splits", task: str) -> Inspection:
    dataset, source, classes = splits.dataset, splits.source, splits.dataset.class_names
    every = {"train": dataset.train, "validation": dataset.validation, "test": splits.test}
    parts = {name: part for name, part in every.items() if part is not None}
    counts = {name: np.bincount(p.labels, minlength=len(classes)) for name, p in parts.items()}
    strata = [*classes, NO_CLASS]
    return Inspection(
        reader=reader,
        shape=dataset.train.shape,
        kind=dataset.kind.name,
        sizes=source.sizes,
        classes=classes if dataset.train.targets is None else (),
        counts={name: dict(zip(strata, n.tolist(), strict=False)) for name, n in counts.items()},
        groups={name: part.group_count for name, part in parts.items()},
        carved=tuple(name for name in parts if name not in source.given),
        skipped=source.skipped,
        findings=splits.findings,
        notes=source.notes if dataset.kind.is_stream else (),
        task=task,
        targets=labelling_named(dataset.labelling).summary(splits),
    )
