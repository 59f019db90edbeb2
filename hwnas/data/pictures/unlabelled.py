"""Unlabelled pictures that training must not see, since they would make a score too high."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.copies import find_copies
from hwnas.data.audit.groups import connected, matched_groups
from hwnas.data.dataset import Examples
from hwnas.data.layouts.fields import FieldReader
from hwnas.data.splitting.splits import Splits


def are_copies(unlabelled: Examples, splits: Splits) -> NDArray[np.bool_]:
    """Whether each is exactly a labelled picture."""
    given = splits.source.given.values()
    labelled = {hash(image.tobytes()) for split in given for image in split.source}
    return np.array([hash(image.tobytes()) in labelled for image in unlabelled.source], bool)


def are_held_out(
    unlabelled: Examples, names: Sequence[str], splits: Splits, group: str | None
) -> NDArray[np.bool_]:
    """Whether each is a near-copy of a validation or test picture, or has a name or a folder that
    only those have as their subject or object. `group` is `data.group`."""
    source, positions = splits.source, splits.positions
    held = np.concatenate([positions[split] for split in positions if split != "train"])
    labelled = sum(map(len, source.given.values()))
    # A label of their own, so that they do not count as members of the first class.
    apart = replace(unlabelled, labels=np.full(len(unlabelled), len(source.class_names)))
    sets = connected(find_copies([*source.given.values(), apart]), labelled + len(unlabelled))
    is_near = np.isin(sets[labelled:], sets[held])

    keys: Sequence[object] = source.keys
    if group is not None:
        clues = [{key} for key in matched_groups(group, names)]
    elif subjects := splits.subjects:
        reader, keys = FieldReader(source.class_names), subjects.keys
        clues = [{subjects.key_of(reader(name, {}))} for name in names]
    else:  # an object is known by its subfolder
        keys = [key and str(key).rpartition("/")[2] for key in keys]
        clues = [{*name.split("/")[:-1]} for name in names]
    if not keys:
        return is_near
    unseen = {keys[i] for i in held} - {keys[i] for i in positions["train"]} - {None}
    return np.asarray(is_near | np.array([not unseen.isdisjoint(own) for own in clues]))
