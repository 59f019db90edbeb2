"""Numbers in messages."""


def counted(count: int, noun: str, plural: str = "") -> str:
    """`plural` is for a noun that takes more than an s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
