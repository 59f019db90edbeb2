"""Numbers in messages."""

from collections.abc import Sequence


def duration(seconds: float) -> str:
    """A time as `--time` takes it, such as `1h30m`."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, such as `2 files`. Give `plural` where an s does not make it."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def as_title(name: str) -> str:
    """With a capital first, and any others kept, as those of `AUC`."""
    return name[:1].upper() + name[1:]


def two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def number(value: float) -> str:
    """Four digits, or a whole number with commas from a thousand on."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def time_text(ms: float, time_range: Sequence[float] | None) -> str:
    """A predicted time, such as `roughly 168 ms (130 to 220)`. The range is in multiples of it."""
    ends = time_ends(ms, time_range or ())
    return f"roughly {number(float(f'{ms:.3g}'))} ms" + f" ({ends})" * bool(ends)


def time_ends(ms: float, time_range: Sequence[float]) -> str:
    """The least and the most of a predicted time, such as `130 to 220`."""
    return " to ".join(number(float(f"{ms * end:.2g}")) for end in time_range)


def range_note(time_range: Sequence[float] | None) -> str:
    """What to say beside a table of predicted times, or nothing where their range is unknown."""
    if not time_range:
        return ""
    return "On the board, expect {:.2g} to {:.2g} times latency_ms.".format(*time_range)
