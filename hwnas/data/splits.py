"""From a data set as it is stored to its three splits, and what the audit found on the way."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.data import findings, holding_out
from hwnas.data.copies import Links, find_copies
from hwnas.data.dataset import MAX_VALIDATION, Dataset, Examples, make_dataset, require_examples
from hwnas.data.findings import Finding, skipped_lines
from hwnas.data.groups import carve, connected, dissolved, key_links
from hwnas.data.levels import Levels
from hwnas.data.remembered import Mark, Remembered, Role, marks_of, placed_again
from hwnas.support.errors import require
from hwnas.support.wording import counted

TEST_FRACTION = 0.15
IMBALANCE_RATIO = 3.0
Grouping = Literal["auto", "objects", "copies", "report", "none"]


@dataclass(frozen=True)
class Source:
    """A data set as it is stored. Splits that it lacks are carved from `train`.

    Attributes:
        names: What the user calls each example, through train, validation and test.
        keys: Each example's object, speaker or subject where it has one, in the same order.
        keys_given: The user named those groups, so none may ever be cut.
        skipped: Why each file was left out.
        sizes: How many files of a sample have each size.
        remedy: What makes this reader take values for pictures.
        copies: Pairs of positions, where the reader knows them better than a look at the examples.
        columns: What a sheet or a recording says of each example beside its label, by title.
    """

    class_names: tuple[str, ...]
    train: Examples
    validation: Examples | None = None
    test: Examples | None = None
    notes: tuple[str, ...] = ()
    names: Sequence[str] = ()
    keys: Sequence[Hashable | None] = ()
    keys_given: bool = False
    skipped: Mapping[str, str] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    levels: Levels | None = None
    findings: tuple[Finding, ...] = ()
    remedy: str = "set --data.kind=pictures"
    copies: Links | None = None
    columns: Sequence[Mapping[str, str]] = ()

    @property
    def given(self) -> dict[str, Examples]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in splits.items() if split is not None}


class Splits:
    """`dataset` is all that a search sees, and no given test split changes its images. `test` is
    None only where there is none and `carve_test` is false. Examples that an `earlier` run had
    stay in their splits."""

    def __init__(
        self,
        source: Source,
        fraction: float,
        seed: int,
        grouping: Grouping,
        carve_test: bool,
        earlier: Remembered | None = None,
    ) -> None:
        self.source, self._fraction, self._seed, self._earlier = source, fraction, seed, earlier
        given, classes = source.given, source.class_names
        self._missing = [s for s in ("test", "validation")[not carve_test :] if s not in given]
        self._starts = dict(zip(given, np.cumsum([0, *map(len, given.values())]), strict=False))
        self._labels = np.concatenate([split.labels for split in given.values()])
        self._found = list(source.findings)
        require_examples(source.train, classes, 1 + len(self._missing))

        copies = key_links(()) if grouping == "none" else source.copies
        copies = find_copies([*given.values()]) if copies is None else copies
        links = np.hstack([copies, key_links(source.keys)])
        whole = None if grouping == "report" else connected(links, len(source.train))
        grouped = replace(source.train, groups=whole)
        parts = self._as_before(earlier, grouped) if earlier else given | self._carved(grouped)
        sets = connected(copies, len(self._labels))
        is_cut = any(finding.kind == "groups_cut" for finding in self._found)
        kept = bool(self._missing) and whole is not None and not is_cut
        self._found += findings.about_copies(sets, self._labels, self._name, kept)
        parts = self._audited(parts, connected(links, len(self._labels)))

        pool = [parts[name].labels for name in {"train", *self._missing} - {"test"}]
        counts = np.bincount(np.concatenate(pool), minlength=len(classes))
        if balanced := bool(counts.max() > IMBALANCE_RATIO * counts.min()):
            self._found.insert(0, findings.about_balance(counts, classes))
        dataset = make_dataset(parts["train"], parts["validation"], classes)
        self._found += findings.about_values(dataset, source.remedy)
        self.findings = (*self._found, *findings.about_size(dataset.validation))
        self.test = parts.get("test")
        self.dataset: Dataset = replace(
            dataset,
            balanced_metric=balanced,
            levels=source.levels,
            notes=(*source.notes, *skipped_lines(source.skipped), *(f.text for f in self.findings)),
        )

    def names(self, split: str, examples: Examples) -> list[str]:
        """What the user calls some examples of a split."""
        return [*map(self._name, (self._starts.get(split, 0) + examples.indices).tolist())]

    def remembered(self, hold_out: bool) -> Remembered:
        """It keeps the earlier run's examples that are gone, since its weights may know them."""
        validation, roles = self.dataset.validation, dict[Mark, Role]()
        unseen = holding_out.held(self.dataset) if hold_out else validation
        searched = validation.subset(~np.isin(validation.indices, unseen.indices))
        for role, name, split in (
            (Role.TEST, "test", self.test),
            (Role.VALIDATION, "validation", unseen),
            (Role.SEARCHED, "validation", searched),
            (Role.TRAIN, "train", self.dataset.train),
        ):
            if split:
                roles |= dict.fromkeys(marks_of(split, self._file_names(name, split)), role)
        before = self._earlier.roles if self._earlier else {}
        return Remembered(validation.shape, {**before, **roles}, self.source.levels)

    def _file_names(self, split: str, examples: Examples) -> list[str]:
        return self.names(split, examples) if self.source.names else []

    def _as_before(self, earlier: Remembered, train: Examples) -> dict[str, Examples]:
        require(
            self.source.names or self.source.levels == earlier.levels,
            "The new pictures change the scale that takes this array to 8 bits, so the earlier "
            "run's test examples cannot be recognized. Begin afresh, or store both sets as uint8.",
        )
        given = self.source.given | {"train": train}
        roles = {k: earlier.roles_of(v, self._file_names(k, v)) for k, v in given.items()}
        shares = {
            name: TEST_FRACTION if name == "test" else self._fraction for name in self._missing
        }
        parts = placed_again(given, roles, shares, self._seed)
        require_examples(parts["train"], self.source.class_names, 1)
        counts = np.bincount(np.concatenate([*roles.values()]), minlength=len(Role)).tolist()
        left_out = sum(counts) - sum(map(len, parts.values()))
        self._found.append(findings.about_earlier(counts[Role.TEST], counts[Role.NEW], left_out))
        return parts

    def _carved(self, train: Examples) -> dict[str, Examples]:
        """Groups are cut only where no split could otherwise hold two classes."""
        least, classes = 1 + len(self._missing), len(self.source.class_names)
        if parts := self._attempt(train):
            return parts
        verb = "is" if train.group_count == 1 else "are"
        cause = (
            f"{counted(train.group_count, 'group')} in {classes} classes {verb} too few to carve "
            f"{' and '.join(self._missing)} from: a class needs {least}."
        )
        require(not self.source.keys_given, f"data.group: {cause} Add data, or supply the splits.")
        text = f"{cause} So groups were cut. Add other objects or scenes."
        self._found.append(Finding("groups_cut", train.group_count, text))
        return self._attempt(dissolved(train, least)) or self._attempt(replace(train, groups=None))

    def _attempt(self, train: Examples) -> dict[str, Examples]:
        parts = {}
        for done, name in enumerate(self._missing):
            count = round((TEST_FRACTION if name == "test" else self._fraction) * len(train))
            count = count if name == "test" else min(count, MAX_VALIDATION)
            parts[name], train = carve(train, count, self._seed, name, len(self._missing) - done)
            if len(np.unique(parts[name].labels)) < 2:
                return {}
        return parts | {"train": train}

    def _audited(
        self, parts: Mapping[str, Examples], groups: NDArray[np.int64]
    ) -> dict[str, Examples]:
        """With each example's group, and whether an earlier split holds some of that."""
        audited, twin = {}, np.full(len(groups), -1)
        for name in (name for name in ("train", "validation", "test") if name in parts):
            positions = self._starts.get(name, 0) + parts[name].indices
            twins = twin[groups[positions]]
            audited[name] = replace(parts[name], groups=groups[positions], leaked=twins >= 0)
            self._found += self._about(name, audited[name], positions, twins)
            twin[groups[positions]] = np.where(twins < 0, positions, twins)
        return audited

    def _about(
        self, name: str, split: Examples, positions: NDArray[np.int64], twins: NDArray[np.int64]
    ) -> Iterator[Finding]:
        pairs = np.stack([positions, twins], axis=1)[twins >= 0].tolist()
        yield from findings.about_leak(name, len(split), [[*map(self._name, p)] for p in pairs])
        yield from findings.about_classes(name, split, self.source.class_names)

    def _name(self, position: int) -> str:
        if self.source.names:
            return self.source.names[position]
        split, start = [(name, at) for name, at in self._starts.items() if at <= position][-1]
        return f"{split}[{position - start}] ({self.source.class_names[self._labels[position]]})"
