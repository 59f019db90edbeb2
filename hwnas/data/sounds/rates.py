"""Chooses the sample rate, so that the highest bands that some files lack cannot tell a class."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hwnas.data.findings import Finding
from hwnas.support.wording import counted

RATES, USUAL_RATE = (1000, 96_000), 16_000
MUCH_LOWER = 0.9  # of a rate. A file above that fills the highest band
FEW_SHARE, ONE_FILE_SHARE = 0.1, 0.25  # of a class's seconds, that it can do without
EVEN_SHARES = 0.1  # classes whose shares of low files differ by less cannot be told by them


class SoundFile(NamedTuple):
    name: str
    split: str
    label: str
    rate: int
    seconds: float


@dataclass(frozen=True)
class RateChoice:
    """Every file is resampled to `rate`, by way of the lower rate `through` if there is one. The
    files named in `left_out` are not used."""

    rate: int
    through: int | None = None
    left_out: frozenset[str] = frozenset()
    findings: tuple[Finding, ...] = ()


def usual_rate(files: Sequence[SoundFile]) -> int:
    return min(max(Counter(file.rate for file in files).most_common(1)[0][0], RATES[0]), USUAL_RATE)


def chosen_rate(files: Sequence[SoundFile], given: int | None) -> RateChoice:
    """A few files at a much lower rate are left out. If there are more, all the others lose the
    bands that those lack. A model learns nothing from test files, so those decide nothing."""
    wanted = given or usual_rate(files)
    seen = [file for file in files if file.split != "test"] or files
    rates = sorted({min(file.rate, wanted) for file in seen}, reverse=True)
    floor = next(rate for rate in rates if _are_few(_below(rate, seen), seen))
    strays, findings = _below(floor, seen), []
    kept = [file for file in seen if file.rate >= MUCH_LOWER * floor]
    rate, through = wanted, None
    if strays:
        text = (
            f"Left out {counted(len(strays), 'recording')} at a much lower rate than the others' "
            f"{floor:,} Hz or more, since a model could tell a class by the bands that such a file "
            f"lacks. To keep all, set --data.rate={max(min(f.rate for f in strays), RATES[0])}."
        )
        findings.append(_finding(text, strays))
    if low := _below(wanted, kept):
        start = f"{len(low):,} of the recordings have a rate as low as {floor:,} Hz"
        cause = f"{start}, and a model could tell a class by the bands that they lack."
        if not given:
            rate = max(floor, RATES[0])
            text = f"{cause} So all are read at {rate:,} Hz, at which the device must record too."
            findings.append(_finding(text, low))
        elif not _are_even([f for f in kept if MUCH_LOWER * min(f.rate, wanted) <= floor], kept):
            through = round(MUCH_LOWER * floor)  # so that one filter shapes the edge of all
            text = (
                f"{cause} So all lose their sound above {through // 2:,} Hz. A device at {rate:,} "
                f"Hz will hear more than the model did: if it can, set --data.rate={floor}."
            )
            findings.append(_finding(text, low))
    left_out = frozenset(file.name for file in strays)
    if not through and (lacking := [f for f in _below(rate, files) if f.name not in left_out]):
        text = (
            f"{len(lacking):,} of the recordings have a rate below {rate:,} Hz, so they lack the "
            "highest bands. No class has more of them to learn from than another."
        )
        findings.append(_finding(text, lacking))
    return RateChoice(rate, through, left_out, tuple(findings))


def rate_of_model(files: Sequence[SoundFile], rate: int) -> RateChoice:
    """Resamples every file to a trained model's rate, and names each other rate."""
    findings = []
    for own in sorted({file.rate for file in files} - {rate}):
        cases, is_low = [[file.name] for file in files if file.rate == own], own < MUCH_LOWER * rate
        text = (
            f"{counted(len(cases), 'recording has', 'recordings have')} a sample rate of {own} Hz, "
            f"and {'is' if len(cases) == 1 else 'are'} resampled to the model's {rate} Hz."
        )
        text += f" The sound above {own // 2} Hz, which a device would hear, is missing." * is_low
        findings.append(Finding("low_rate" if is_low else "other_rate", len(cases), text, cases))
    return RateChoice(rate, findings=tuple(findings))


def _finding(text: str, files: Sequence[SoundFile]) -> Finding:
    return Finding("low_rate", len(files), text, [[file.name] for file in files])


def _below(rate: int, files: Sequence[SoundFile]) -> list[SoundFile]:
    return [file for file in files if file.rate < MUCH_LOWER * rate]


def _shares(some: Sequence[SoundFile], files: Sequence[SoundFile]) -> dict[str, float]:
    """The share of each class's seconds that lie in `some` of the files."""
    parts, wholes = defaultdict[str, float](float), defaultdict[str, float](float)
    for seconds, members in ((parts, some), (wholes, files)):
        for file in members:
            seconds[file.label] += file.seconds
    return {label: parts[label] / whole for label, whole in wholes.items() if whole}


def _are_few(some: Sequence[SoundFile], files: Sequence[SoundFile]) -> bool:
    counts = Counter(file.label for file in some)
    return all(
        share <= (ONE_FILE_SHARE if counts[label] == 1 else FEW_SHARE) + 1e-9
        for label, share in _shares(some, files).items()
    )


def _are_even(some: Sequence[SoundFile], files: Sequence[SoundFile]) -> bool:
    shares = _shares(some, files).values()
    return max(shares, default=0) - min(shares, default=0) <= EVEN_SHARES
