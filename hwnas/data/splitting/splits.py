"""From a data set as it is stored to its three splits, and what the audit found on the way."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.audit import wording
from hwnas.data.audit.copies import Links, Signed, find_copies, signed_in
from hwnas.data.audit.groups import connected, key_links
from hwnas.data.audit.leaks import Relations, cleanest, twins_in
from hwnas.data.audit.subjects import find_subjects
from hwnas.data.dataset import CLASSES, Dataset, Examples, Images, make_dataset, require_examples
from hwnas.data.findings import Finding, skipped_lines
from hwnas.data.labellings.base import labelling_named
from hwnas.data.layouts.fields import Origin
from hwnas.data.levels import Levels
from hwnas.data.spill import gathered
from hwnas.data.splitting import holding_out
from hwnas.data.splitting.carving import Carver, Parts
from hwnas.data.splitting.dividing import Divider
from hwnas.data.splitting.remembered import Mark, Remembered, Role, marks_of
from hwnas.support.errors import require

IMBALANCE_RATIO = 3.0
_MADE_UP = "The quiet examples are made up, so the score says nothing about false alarms."
Grouping = Literal["auto", "objects", "copies", "report", "none"]


@dataclass(frozen=True)
class Source:
    """A data set as it is stored. Splits that it lacks are carved from `train`.

    Attributes:
        class_names: The name of each label. Where the examples have `targets`, those of the strata.
        names: What the user calls each example, through train, validation and test.
        keys: Each example's object, speaker or subject where it has one, in the same order.
        uncut: The keys before the reader cut groups that were too few to carve around.
        keys_given: The user named those groups, so none may ever be cut.
        skipped: Why each file was left out.
        sizes: How many files of a sample have each size.
        remedy: What makes this reader take values for pictures.
        copies: Pairs of positions, where the reader knows them better than a look at the examples.
        copy_of: Each example's original, where its name shows it to be a copy that was changed.
        columns: What a sheet or a recording says of each example beside its label, by title.
        originals: Gives the device's inputs at some positions, where the examples are pictures
            that were resized as they were read.
        only_tested: The labels that only the test split has, by design. If it has no others, those
            are carved from `train` and join it.
        recordings: For windows, the number of the unbroken recording that each is cut from.
        excerpts: For sounds, a digest of each example that a trimmed copy of it shares.
        labelling: How it states the truth. The reader's base fills it in.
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
    uncut: Sequence[Hashable | None] = ()
    originals: Callable[[Sequence[int], Shape], Images] | None = None
    labelling: str = CLASSES
    only_tested: tuple[int, ...] = ()
    copy_of: Sequence[Hashable | None] = ()
    recordings: Sequence[int] = ()
    excerpts: Sequence[str | None] = ()

    @property
    def given(self) -> dict[str, Examples]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in splits.items() if split is not None}

    def numbered(self, split: str, position: int) -> str:
        """The name of an example that has no file: its place in a given split, and its class."""
        examples, place = self.given[split], f"{split}[{position}]"
        label = self.class_names[examples.labels[position]]
        return f"{place} ({label})" if examples.targets is None else place


def relations_in(source: Source, copies: Links, grouping: Grouping) -> Relations:
    """How all the examples are related. Only `train` decides which field names a subject."""
    count, total = len(source.train), sum(map(len, source.given.values()))
    relations = Relations(total, copies, source.keys, source.uncut or source.keys)
    if source.keys_given or not source.names or grouping in ("copies", "none"):
        return relations
    train = replace(source.train, groups=relations.uncut_groups(count))
    clues = labelling_named(source.labelling).clues(source)
    subjects = find_subjects(train, source.class_names, *clues, connected(copies, count))
    return replace(relations, subjects=subjects, keeps_subjects=grouping != "objects")


def on_device(
    source: Source, examples: Examples, positions: NDArray[np.int64], shape: Shape
) -> Examples:
    """The examples at these positions, as the device would prepare them for this shape."""
    if source.originals:
        return examples.holding(source.originals(positions.tolist(), shape))
    if examples.shape == shape:
        return examples
    inputs = examples.kind.on_device(examples, shape)
    return examples.holding(gathered(inputs, shape, examples.source.dtype.type))


class Splits:
    """A source's examples in three audited splits. Those of an `earlier` run stay where they were.

    Attributes:
        dataset: The training and validation splits, which no given test split can change.
        test: None only if the source has no test split and `carve_test` is false.
        signed: The examples' signatures, or None if the audit did not look for near-copies.
    """

    signed: Signed | None = None

    def __init__(
        self,
        source: Source,
        fraction: float,
        seed: int,
        grouping: Grouping,
        carve_test: bool,
        earlier: Remembered | None = None,
    ) -> None:
        self.source, self._grouping, self._earlier = source, grouping, earlier
        given, classes = source.given, source.class_names
        self._labelling = labelling_named(source.labelling)
        only = source.only_tested
        whole = [s for s in given if not (only and np.isin(given[s].labels, only).all())]
        missing = [s for s in ("test", "validation")[not carve_test :] if s not in whole]
        self._starts = dict(zip(given, np.cumsum([0, *map(len, given.values())]), strict=False))
        self._labels = np.concatenate([split.labels for split in given.values()])
        self._found, self._has_classes = list(source.findings), source.train.targets is None
        require_examples(source.train, classes, 1 + len(missing))

        copies, carver = self._copies(), Carver(missing, fraction, seed)
        divider = Divider(carver, relations_in(source, copies, grouping), grouping, self._found)
        parts = self._divided(divider)
        self._relations = divider.relations
        is_cut = any(finding.kind == "groups_cut" for finding in self._found)
        kept = bool(missing) and grouping != "report" and not is_cut
        sets = connected(copies, len(self._labels))
        labels = self._labels if self._has_classes else np.zeros_like(self._labels)
        self._found += wording.about_copies(sets, labels, self._name, kept)
        positions = {name: self._placed(name, part) for name, part in parts.items()}
        parts = self._audited(parts, positions)
        self.test, self.positions = parts.get("test"), positions
        self.subjects = self._relations.subjects

        pool = [parts[name].labels for name in {"train", *missing} - {"test"}]
        counts = np.bincount(np.concatenate(pool), minlength=len(classes))
        if balanced := self._has_classes and bool(counts.max() > IMBALANCE_RATIO * counts.min()):
            self._found.insert(0, wording.about_balance(counts, classes))
        dataset = make_dataset(parts["train"], parts["validation"], classes)
        self._found += dataset.kind.findings(dataset.train, source.remedy)
        self.findings = (*self._found, *wording.about_size(dataset.validation))
        self.dataset: Dataset = replace(
            dataset,
            balanced_metric=balanced,
            levels=source.levels,
            labelling=source.labelling,
            notes=(*source.notes, *skipped_lines(source.skipped), *(f.text for f in self.findings)),
        )

    def names(self, split: str, examples: Examples) -> list[str]:
        """What the user calls some examples of a split."""
        return [*map(self._name, self._placed(split, examples).tolist())]

    @property
    def validates_on_known_subjects(self) -> bool:
        """Whether validation has a speaker, subject or machine that training has too."""
        if not self.subjects:
            return False
        train, held = (self.subjects.among(self.positions[s]) for s in ("train", "validation"))
        return not {*train}.isdisjoint(held)

    def on_device(self, split: str, examples: Examples, shape: Shape) -> Examples:
        """Some examples of a split, as the device would prepare them for a model of this shape."""
        return on_device(self.source, examples, self._placed(split, examples), shape)

    def remembered(self, hold_out: bool) -> Remembered:
        """Which split each example is in. An earlier run's examples that are gone stay on the
        list, since the inherited weights may know them."""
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

    def _placed(self, split: str, examples: Examples) -> NDArray[np.int64]:
        """The examples' positions in the data as it is stored, through its given splits."""
        return examples.indices + int(self._starts.get(split, 0))

    def _copies(self) -> Links:
        """The pairs of examples that are copies, and so belong in one split."""
        source, splits = self.source, [*self.source.given.values()]
        if self._grouping == "none":
            return key_links(())
        if (copies := source.copies) is None:
            self.signed = signed_in(splits)
            links = find_copies(splits, self.signed)
            copies = self._labelling.true_copies(source, links)
            if copies.size < links.size and (caveat := self._labelling.near_copy_caveat):
                self._found.append(Finding("one_scene", links.shape[1], caveat))
        return np.hstack([copies, key_links(source.copy_of)])

    def _divided(self, divider: Divider) -> Parts:
        source, given, missing = self.source, self.source.given, divider.carver.missing
        if earlier := self._earlier:
            require(
                source.names or source.levels == earlier.levels,
                "The new pictures change the scale that takes this array to 8 bits, so the earlier "
                "run's test examples cannot be recognized. Begin afresh, or store both sets as "
                "uint8.",
            )
            whole = {name: split for name, split in given.items() if name not in missing}
            roles = {k: earlier.roles_of(v, self._file_names(k, v)) for k, v in whole.items()}
            parts = divider.as_before(whole, roles)
            require_examples(parts["train"], source.class_names, 1)
        else:
            classes = len(source.class_names)
            parts = given | divider.afresh(source.train, classes, not source.keys_given)
        if "test" in missing and "test" in given:  # which has only the `only_tested` labels
            # Indices count from the given test split, so those of the carved examples are below 0.
            indices = np.r_[parts["test"].indices - self._starts["test"], given["test"].indices]
            both = holding_out.joined(parts["test"], given["test"])
            parts["test"] = replace(both, indices=indices)
        return parts

    def _audited(self, parts: Parts, positions: Mapping[str, NDArray[np.int64]]) -> Parts:
        """The splits with each example's group, and whether an earlier split holds a relative."""
        relations, audited = self._relations, {}
        twins = twins_in(positions, relations.kinships()[0].groups)
        if relations.subjects:
            self._add_subjects(relations, positions, twins)
        for name in twins:
            groups = relations.groups_in(name, positions)
            audited[name] = replace(parts[name], groups=groups, leaked=twins[name] >= 0)
            self._found += self._about(name, audited[name], positions[name], twins[name])
        return audited

    def _add_subjects(
        self,
        relations: Relations,
        positions: Mapping[str, NDArray[np.int64]],
        twins: Mapping[str, NDArray[np.int64]],
    ) -> None:
        """Adds the finding about subjects. It replaces the reader's finding about the same folders,
        and one about groups that no longer need cutting."""
        assert relations.subjects is not None
        is_clean = all((own < 0).all() for own in twins.values())
        is_divided = relations.has_subjects and relations.subjects.divide_groups
        is_replaced = is_divided or relations.subjects.field.origin == Origin.FOLDER
        outdated = ["groups"] * is_replaced + ["groups_cut"] * is_clean
        self._found = [finding for finding in self._found if finding.kind not in outdated]
        among = {name: relations.subjects.among(positions[name]) for name in twins}
        place, is_chosen = relations.subjects.field.place, self._grouping != "auto"
        self._found.append(wording.about_subjects(place, among, len(self._labels), is_chosen))

    @cached_property
    def scored(self) -> tuple[Examples, str]:
        """The test examples that make a clean score, and sentences that say whose score it is."""
        test, positions = self.test, self.positions
        assert test is not None
        kinships, only_tested = self._relations.kinships(), self.source.only_tested
        is_clean, kinship = cleanest(test, positions, kinships, only_tested)
        scored = replace(test, groups=kinship.groups[positions["test"]]).subset(is_clean)
        sentences = [kinship.caveat, *(f.text for f in self.findings if f.kind == "one_scene")]
        sentences.append(_MADE_UP * test.kind.is_quiet_made_up)
        if subjects := self._relations.subjects:
            seen = subjects.among(np.r_[positions["train"], positions["validation"]])
            tested = subjects.among(positions["test"][is_clean])
            sentences.insert(0, wording.whose_score(tested, seen))
        labels = np.setdiff1d(test.labels, scored.labels) if self._has_classes else ()
        lost = [self.source.class_names[label] for label in labels]
        sentences.append(wording.left_out(len(test) - len(scored), lost))
        return scored, " ".join(filter(None, sentences))

    def _about(
        self, name: str, split: Examples, positions: NDArray[np.int64], twins: NDArray[np.int64]
    ) -> Iterator[Finding]:
        pairs = np.stack([positions, twins], axis=1)[twins >= 0].tolist()
        yield from wording.about_leak(name, len(split), [[*map(self._name, p)] for p in pairs])
        yield from self._labelling.about_split(name, split, self.source.class_names)
        if self._has_classes:
            yield from wording.about_classes(name, split, self.source.class_names)

    def _name(self, position: int) -> str:
        if self.source.names:
            return self.source.names[position]
        split, start = [(name, at) for name, at in self._starts.items() if at <= position][-1]
        return self.source.numbered(split, position - start)
