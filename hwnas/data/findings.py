"""What is wrong with a data set, or worth knowing about it, whatever its kind of input."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

SHOWN, ALL_SHOWN, REASONS_SHOWN = 3, 10, 6


@dataclass(frozen=True)
class Finding:
    """`count` is of the examples that it concerns, or of the classes for `missing_class`. `cases`
    lists every case, as the names of the examples in it."""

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
