"""The audit's findings and the caveats of a score, in words."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.data.findings import Finding, listed
from hwnas.support.wording import counted

FEW_VALIDATION, FEW_SUBJECTS = 100, 10

Names = Callable[[int], str]
"""Gives what the user calls the example at a position."""


def about_copies(
    sets: NDArray[np.int64], labels: NDArray[np.int64], name: Names, kept_whole: bool
) -> Iterator[Finding]:
    """`sets` has one number for all the copies of an example."""
    members = defaultdict(list)
    for position in np.flatnonzero(np.bincount(sets)[sets] > 1).tolist():
        members[sets[position]].append(position)
    copies = sorted(members.values(), key=len, reverse=True)
    if count := sum(map(len, copies)):
        text = (
            f"{count:,} examples ({count / len(sets):.1%}) are copies or near-copies, in "
            f"{counted(len(copies), 'set')} of up to {len(copies[0]):,}."
        )
        text += " Splits are carved around them." * kept_whole
        yield Finding("copies", count, text, [[*map(name, one)] for one in copies])
    if mixed := [one for one in copies if np.ptp(labels[one])]:
        # Each label's first, so that the few names shown include the disagreement.
        firsts = [[one[i] for i in np.unique(labels[one], return_index=True)[1]] for one in mixed]
        ordered = (dict.fromkeys(first + one) for first, one in zip(firsts, mixed, strict=True))
        cases = [[*map(name, one)] for one in ordered]
        text = (
            f"{counted(len(cases), 'example is', 'examples are')} under two labels or "
            f"more, as copies or near-copies, such as {' and '.join(cases[0][:2])}."
        )
        yield Finding("label_conflict", sum(map(len, cases)), text, cases)


def about_leak(split: str, size: int, cases: Sequence[Sequence[str]]) -> Iterator[Finding]:
    """A case is a held-out example, and one of its group that the model or the search sees."""
    if cases:
        text = (
            f"The {split} split leaks: {len(cases):,} of its {size:,} examples "
            f"({len(cases) / size:.1%}) have a copy, a near-copy or their group in training"
        )
        if split == "validation":
            text += ", which favours candidates that memorize."
        elif len(cases) < size:
            text += " or validation. The score leaves them out, if the others have most classes."
        else:
            text += " or validation. Its score says nothing about new data."
        yield Finding(f"{split}_leak", len(cases), text, cases)


def about_subjects(
    place: str, among: Mapping[str, Sequence[str]], count: int, is_chosen: bool
) -> Finding:
    """`among` has each split's subjects. `is_chosen` means that a key set the grouping."""
    every = sorted({subject for own in among.values() for subject in own})
    text = (
        f"The examples come from {counted(len(every), 'source')}, such as a speaker, a subject or "
        f"a machine, by {place}: {listed(every, 6)}."
    )
    held = {split: own for split, own in among.items() if split != "train"}
    shared = [split for split, own in held.items() if {*own} & {*among["train"]}]
    shared += ["test"] * (
        "test" not in shared and bool({*held.get("test", ())} & {*held["validation"]})
    )
    own = [f"{split} has {listed(held[split], 3)}" for split in held if split not in shared]
    if not shared:
        text += f" Each stays in one split: {', and '.join(own)}."
    elif "test" in held and "test" not in shared:
        text += f" The {own[0]}, and validation shares the others with training."
    else:
        text += " The splits share them, so the score is that on sources that the model knows."
    if own and not is_chosen:
        text += " To mix them, set --data.grouping=objects."
    return Finding("groups", count, text)


def whose_score(tested: Sequence[str], seen: Collection[str]) -> str:
    """Says whether the `tested` subjects are among those `seen` in training and validation."""
    if known := [subject for subject in tested if subject in seen]:
        return (
            f"It is the score on {listed(known)}, which training has too. It says nothing about a "
            "new speaker, subject or machine."
        )
    sources = counted(len(tested), "source")
    text = f"It is the score on {sources} that training never saw: {listed(tested)}."
    text += " The interval counts sources, so more would narrow it." * (len(tested) < FEW_SUBJECTS)
    return text if tested else ""


def left_out(count: int, classes: Sequence[str]) -> str:
    """Says how many test examples a score leaves out, and which classes have no others."""
    names = listed([f"'{name}'" for name in classes])
    text = (
        f"It leaves out {count:,} more, which have a copy, a near-copy or their group in training "
        "or validation."
    )
    return text * bool(count) + f" So it says nothing about {names}." * bool(classes)


def about_classes(split: str, examples: Examples, classes: Sequence[str]) -> Iterator[Finding]:
    counts = np.bincount(examples.labels, minlength=len(classes))
    if absent := [f"'{name}'" for name, count in zip(classes, counts, strict=True) if not count]:
        text = (
            f"The {split} split lacks {len(absent)} of the {len(classes)} classes, so its score "
            f"says nothing about {listed(absent)}."
        )
        yield Finding("missing_class", len(absent), text)


def about_earlier(tested: int, new: int, left_out: int) -> Finding:
    text = (
        f"{counted(new, 'example is', 'examples are')} new since the earlier run. The {tested:,} "
        "that it was tested on stay out of training, and those that it saw stay out of the test."
    )
    return Finding("earlier_run", new, text + f" That leaves out {left_out:,}." * bool(left_out))


def about_balance(counts: NDArray[np.int64], classes: Sequence[str]) -> Finding:
    largest, smallest = classes[int(counts.argmax())], classes[int(counts.argmin())]
    text = (
        f"The classes are imbalanced ('{largest}' has {counts.max()} "
        f"examples, '{smallest}' {counts.min()}), so accuracy means the "
        "mean of the classes' accuracies, and training makes up for the rare ones."
    )
    return Finding("imbalance", int(counts.min()), text)


def about_size(validation: Examples) -> Iterator[Finding]:
    if (groups := validation.group_count) < FEW_VALIDATION:
        of = f"{counted(groups, 'group')} of" if groups < len(validation) else groups
        text = (
            f"With only {of} validation examples, differences between candidates are "
            "partly chance. More examples would help more than a longer search."
        )
        yield Finding("few_examples", len(validation), text)
