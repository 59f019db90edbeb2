"""What a reader finds wrong with sound files."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from hwnas.data.findings import Finding, about_recordings
from hwnas.data.kinds import UnreadableError
from hwnas.data.layouts.folders import Skipped
from hwnas.data.signals.samples import is_flat
from hwnas.data.signals.windowing import Recording
from hwnas.data.sounds.files import SoundOpener
from hwnas.data.sounds.headers import needs_converting
from hwnas.data.sounds.mixing import Mix
from hwnas.data.sounds.rates import SoundFile
from hwnas.support.errors import require

CLIPPED_SHARE = 0.01


def measured(
    opener: SoundOpener, blanks: Sequence[tuple[str, Recording]], skipped: Skipped
) -> dict[str, SoundFile]:
    """The files that can be read, by path."""
    files = {}
    for path, blank in blanks:
        try:
            rate, seconds = opener.rate_and_seconds(path)
        except UnreadableError as error:
            skipped[blank.file] = str(error)
            continue
        files[path] = SoundFile(blank.file, blank.split, blank.label.casefold(), rate, seconds)
    return files


def require_converted(
    blanks: Sequence[Recording], recordings: Sequence[Recording], skipped: Skipped
) -> None:
    """Some files may be skipped for their format, but a whole class may not."""
    present = {one.label.casefold() for one in recordings if one.split == "train"}
    for one in blanks:
        why = skipped.get(one.file, "")
        require(
            one.label.casefold() in present or not needs_converting(why),
            f"The class '{one.label}' has no file that can be read. {one.file} is {why}",
        )


def about_levels(
    recordings: Sequence[Recording], mixes: Mapping[str, Mix], are_mixed: bool
) -> Iterator[Finding]:
    def files_where(applies: Callable[[Mix], object]) -> list[str]:
        return [file for file, mix in mixes.items() if applies(mix)]

    checks = [
        ("silent", "are all silence", [one.file for one in recordings if is_flat(one.samples)]),
        ("clipped", "are clipped in over 1% of their samples",
         files_where(lambda mix: mix.clipped > CLIPPED_SHARE)),
    ]  # fmt: skip
    checks += [
        ("integer_scale", "hold floats at the scale of integers, and are scaled down",
         files_where(lambda mix: mix.full_scale > 1)),
        ("anti_phase", "have a channel in anti-phase, which is turned over",
         files_where(lambda mix: (mix.signs < 0).any())),
        ("dead_channel", "have a dead channel, which is left out",
         files_where(lambda mix: not mix.signs.all())),
    ] * are_mixed  # fmt: skip
    return (one for kind, text, files in checks for one in about_recordings(kind, files, text))
