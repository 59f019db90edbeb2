"""Finds the speaker, subject or machine that each example comes from. The manual calls it the
example's source.

A field is the subject if its title says so, or if it spans classes and the examples predict it. A
take's number spans classes too, but nothing in a recording gives it away.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.resemblance import Resemblance, descriptors
from hwnas.data.dataset import Examples
from hwnas.data.layouts.fields import WORDS, Field, FieldReader, Origin, Title, file_of
from hwnas.data.layouts.names import is_in_calendar, is_occasion
from hwnas.support.seeding import generator

ENOUGH = 3  # one to hold out, and two to learn from
MOST_UNITS, MOST_DESCRIBED = 4000, 20_000
LEAST_AGREEMENT = 0.2
# A field within one class is often a kind, such as a breed of dog, and those look a little alike.
LEAST_AGREEMENT_WITHIN = 0.5

Numbers = NDArray[np.int64]
Fields = Mapping[Field, str]


@dataclass(frozen=True)
class Subjects:
    """`keys` has each example's subject where it has one, which `field` holds. `are_enough` says
    whether the training examples have enough of them to hold one out. `key_of` finds the subject
    among any example's fields. With `divide_groups`, a folder or a file that holds several subjects
    is a group for each of them."""

    field: Field
    keys: Sequence[str | None]
    are_enough: bool
    key_of: Callable[[Fields], str | None]
    divide_groups: bool

    def among(self, positions: Numbers) -> list[str]:
        return sorted({key for position in positions.tolist() if (key := self.keys[position])})


@dataclass(frozen=True)
class _Candidate:
    """A field, with the number of its value for each unit of a sample, or else -1."""

    field: Field
    values: Numbers
    texts: Sequence[str]
    labels: Numbers

    @cached_property
    def _pairs(self) -> Numbers:
        """The distinct pairs of a value and a label, as two rows."""
        return np.unique(np.stack([self.values, self.labels])[:, self.values >= 0], axis=1)

    @cached_property
    def spanning(self) -> NDArray[np.bool_]:
        """Whether several classes have each value."""
        return np.bincount(self._pairs[0]) > 1

    @cached_property
    def spans_classes(self) -> bool:
        sizes = np.bincount(self.values[self.values >= 0])
        return bool(2 * sizes[self.spanning].sum() > sizes[sizes > 1].sum())

    @cached_property
    def has_enough(self) -> bool:
        """Whether at least half of the classes have enough values to hold one out."""
        per_class = np.bincount(self._pairs[1])
        return bool(2 * np.sum(per_class >= ENOUGH) >= len(np.unique(self.labels)))

    @property
    def is_serial(self) -> bool:
        """Whether many units have a value of their own. With no classes to span, that is all that
        tells a serial number or a hash from a subject."""
        sizes = np.bincount(self.values[self.values >= 0])
        return bool(np.ptp(self.labels) == 0 and 3 * np.sum(sizes == 1) > sizes.sum())

    @property
    def is_the_label(self) -> bool:
        return not self.spanning.any() and len(np.unique(self._pairs[1])) == len(self.texts)

    @property
    def is_occasion(self) -> bool:
        """Whether most of its values are dates, takes or the like."""
        return 2 * sum(is_occasion(t) or is_in_calendar(t) for t in self.texts) > len(self.texts)

    @property
    def is_self_evident(self) -> bool:
        """Whether its title shows it to be the subject, or enough folders with the same names in
        each class do. Numbered folders may just begin again in each."""
        if self.field.origin == Origin.FOLDER:
            has_names = len({text.strip("0123456789") for text in self.texts}) > 1
            return has_names and self.spans_classes and self.has_enough and not self.is_occasion
        if self.field.origin == Origin.HINT:
            return self.has_enough
        return self.field.title >= (Title.PERSON if len(self.texts) == 1 else Title.MACHINE)

    def adds_to(self, groups: Numbers) -> bool:
        """Whether it joins these groups, or tells subjects apart in one, or gives them a title."""
        if self.field.origin == Origin.COLUMN and not self.contains(groups):
            return True
        pairs = np.unique(np.stack([self.values, groups])[:, self.values >= 0], axis=1)
        count = np.sum(self.values >= 0) if self.field.title else len(pairs.T)
        return bool(count > len(self.texts))

    def contains(self, groups: Numbers) -> bool:
        """Whether each of these groups lies within one of its values."""
        pairs = np.unique(np.stack([groups, self.values])[:, groups >= 0], axis=1)
        return len(np.unique(pairs[0])) == len(pairs.T)


def find_subjects(
    train: Examples,
    classes: Sequence[str],
    names: Sequence[str],
    columns: Sequence[Mapping[str, str]],
    copies: Numbers,
) -> Subjects | None:
    """Only `train` decides, with its `groups` and its sets of `copies`. `names` and `columns` go
    on through the other splits, and so do the keys of the result."""
    reader = FieldReader(classes)
    read = lru_cache(MOST_UNITS)(lambda file, cells: reader(file, dict(cells)))
    cells = [tuple(row.items()) for row in columns] or [()] * len(names)
    origins = [*zip(map(file_of, names), cells, strict=True)]
    units = _sampled_units(origins, train.labels)
    firsts = np.unique(units, return_index=True)[1][int(units.min() < 0) :]
    labels, groups = train.labels[firsts], train.group_numbers[firsts]
    fields = [read(*origins[first]) for first in firsts]
    candidates = _candidates(fields, labels)

    @cache
    def resemblance() -> Resemblance:
        is_described = (units >= 0) & (
            np.arange(len(units)) % (1 + len(units) // MOST_DESCRIBED) == 0
        )
        is_described[firsts] = True
        described = descriptors(train.subset(is_described), units[is_described])
        return Resemblance(described, labels, copies[firsts])

    if not (best := _best([one for one in candidates if one.adds_to(groups)], resemblance)):
        return None
    key_of = _key_finder(best, fields)
    keys = [key_of(read(*origin)) for origin in origins]
    divides = _divides_groups(best, candidates, resemblance())
    return Subjects(best.field, keys, best.has_enough, key_of, divides)


def _sampled_units(origins: Sequence[object], labels: Numbers) -> Numbers:
    """A number for each example, which the windows of one recording share. Past `MOST_UNITS`, the
    others get -1."""
    numbers: dict[object, int] = {}
    pairs = zip(origins, labels.tolist(), strict=False)
    units = np.array([numbers.setdefault(pair, len(numbers)) for pair in pairs], np.int64)
    shuffled = generator(0, "subjects").permutation(len(numbers))[units]
    return np.where(shuffled < MOST_UNITS, shuffled, -1)


def _candidates(units: Sequence[Fields], labels: Numbers) -> list[_Candidate]:
    """The fields that most units have. Of those that divide them alike, the first stays."""
    found: dict[bytes, _Candidate] = {}
    fields = dict.fromkeys(field for unit in units for field in unit)
    for field in sorted(fields, key=lambda field: (-field.title, field == WORDS)):
        numbers: dict[str, int] = {}
        own = (unit.get(field) for unit in units)
        values = np.array([-1 if t is None else numbers.setdefault(t, len(numbers)) for t in own])
        candidate = _Candidate(field, values, [*numbers], labels)
        if 2 * np.sum(values >= 0) >= len(units) and not candidate.is_the_label:
            found.setdefault(values.tobytes(), candidate)
    return [*found.values()]


def _best(
    candidates: Sequence[_Candidate], resemblance: Callable[[], Resemblance]
) -> _Candidate | None:
    """Only one is kept whole: two that cross, as people and rooms do, would join everything."""
    subjects = []
    for one in candidates:
        least = LEAST_AGREEMENT if one.spans_classes else LEAST_AGREEMENT_WITHIN
        is_possible = one.spans_classes or (
            one.has_enough and one.field != WORDS and not one.is_serial
        )
        if one.is_self_evident or (len(one.texts) > 1 and is_possible):
            agreement = resemblance().agreement(one.values)
            subjects += [(one, agreement)] if one.is_self_evident or agreement >= least else []

    def rank(subject: tuple[_Candidate, float]) -> tuple[float, ...]:
        one, agreement = subject
        count = one.spanning.sum() if one.spans_classes else len(one.texts)
        # A piece of a name must say twice as much as a whole part, a folder or a column.
        says = agreement * np.log(count) * min(one.field.origin, Origin.PART)
        return one.has_enough, one.field.title, one.spans_classes, says

    if not subjects:
        return None
    best, agreement = max(subjects, key=rank)
    # A person's sessions say more than the person does, but it is the person who must stay whole.
    wider = [
        one
        for one, own in subjects
        if one.has_enough and own >= agreement and one.contains(best.values)
        if (one.values[best.values >= 0] >= 0).all()
    ]
    return best if best.field.title else min([best, *wider], key=lambda one: len(one.texts))


def _divides_groups(
    best: _Candidate, candidates: Sequence[_Candidate], resemblance: Resemblance
) -> bool:
    """Folders of takes or rooms give way to the people in them. Those of objects stay whole, since
    a field that crosses them may be the view, as in `cat/felix/front.jpg`."""
    if best.field.title or best.field.origin == Origin.COLUMN:
        return True
    own = resemblance.agreement(best.values)
    return any(
        one.is_occasion or (one.spans_classes and resemblance.agreement(one.values) < own)
        for one in candidates
        if one.field.origin == Origin.FOLDER and one is not best and len(one.texts) > 1
    )


def _key_finder(best: _Candidate, units: Sequence[Fields]) -> Callable[[Fields], str | None]:
    """A file with another pattern of name may have a known subject in another place, or one whom
    the other such files have in several classes."""
    strays = _strays(best)
    known = {text for text in compress(best.texts, best.spanning) if not text.isdecimal()}
    twin = best.field._replace(is_number=not best.field.is_number)

    def usual(fields: Fields) -> str | None:
        if (key := fields.get(best.field)) and key not in strays:
            return key
        return next((text for text in fields.values() if text in known), None)

    def unusual(fields: Fields) -> str:
        return fields.get(WORDS) or fields.get(twin, "")

    pairs = zip(units, best.labels.tolist(), strict=True)
    files = Counter((unusual(unit), label) for unit, label in pairs if not usual(unit))
    # A take's number is in every class too, but only once.
    classes = Counter(key for (key, _), count in files.items() if count > key.isdecimal())
    is_open = best.spans_classes and best.field.origin != Origin.COLUMN
    others = {key for key, count in classes.items() if key and count > 1 and is_open}
    return lambda fields: usual(fields) or (key if (key := unusual(fields)) in others else None)


def _strays(best: _Candidate) -> set[str]:
    """The values of a class that follows no such pattern of names, such as the `room` of
    `background/room_1.wav`."""
    if best.field.title or not best.spans_classes:
        return set()
    strays = set()
    for label in np.unique(best.labels):
        own = np.unique(best.values[(best.labels == label) & (best.values >= 0)])
        if not best.spanning[own].any():
            strays |= {best.texts[value] for value in own}
    return strays
