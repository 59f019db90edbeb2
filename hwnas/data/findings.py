"""What is wrong with a data set, or worth knowing about it, whatever its kind of input."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

SHOWN, ALL_SHOWN, REASONS_SHOWN = 3, 10, 6


@dataclass(frozen=True)
class Finding:
    """Something that `inspect` found in a data set.

    Attributes:
        kind: For any data: `copies`, `label_conflict`, `groups`, `folds`, `groups_cut` (too few
            groups to keep whole), `validation_leak`, `test_leak`, `missing_class`, `imbalance`,
            `few_examples`, `earlier_run` (what `--from` recognized) and `other_task`. For pictures:
            `deep_pictures` (16-bit or float). For arrays: `glitches`, and `values` (perhaps
            photos). For sounds: `silent`, `clipped`, `low_rate`, `integer_scale`, `anti_phase`,
            `dead_channel`, `quiet_class`, `window` (set by long phrases) and `made_up` (a quiet
            class for a lone word). For sensors: `reordered`, `unused_columns`,
            `other_rate`, `gaps` and `missing_values`. For boxes: `format`, `missing_file`,
            `taken_as_empty`, `unlabelled`, `box_outside`, `box_flat`, `box_repeated`,
            `box_clipped`, `box_difficult`, `rotated`, `wrong_size`, `copies_moved` and
            `tiny_objects`. For values: `outliers`, `one_scene`, `value_channel` and
            `values_unused`.
        count: How many examples it concerns, or how many classes for `missing_class`.
        text: The finding in words.
        cases: Every case, as the names of the examples in it.
    """

    kind: str
    count: int
    text: str
    cases: Sequence[Sequence[str]] = ()

    def __repr__(self) -> str:
        shown = [f"    {listed(case, SHOWN)}" for case in self.cases[:SHOWN]]
        more = [f"    and {len(self.cases) - SHOWN:,} more"] * (len(self.cases) > SHOWN)
        return "\n".join([self.text, *shown, *more])


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def skipped_lines(skipped: Mapping[str, str]) -> list[str]:
    """Lists skipped paths and their reasons. A long list becomes a line for each reason."""
    lines = [f"{path}: {why}" for path, why in skipped.items()]
    if len(lines) > ALL_SHOWN:
        paths = defaultdict(list)
        for path, why in skipped.items():
            paths[why].append(path)
        reasons = sorted(paths, key=lambda why: -len(paths[why]))
        lines = [f"{listed(paths[why], 2)}: {why}" for why in reasons[:REASONS_SHOWN]]
        if rest := sum(len(paths[why]) for why in reasons[REASONS_SHOWN:]):
            lines.append(f"and {rest:,} for other reasons")
    return [f"Skipped {len(skipped):,}:", *(f"  {line}" for line in lines)] if skipped else []


def about_recordings(kind: str, files: Sequence[str], text: str) -> list[Finding]:
    """The finding that these recordings have something in common, unless there are none."""
    text = f"{len(files):,} of the recordings {text}."
    return [Finding(kind, len(files), text, [[file] for file in files])] if files else []
