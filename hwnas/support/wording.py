"""Numbers in messages."""


def duration(seconds: float) -> str:
    """As `--time` takes it."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def counted(count: int, noun: str, plural: str = "") -> str:
    """`plural` is for a noun that takes more than an s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
