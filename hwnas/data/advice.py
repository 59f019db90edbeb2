"""The remedy for photos that were stored as floats, and so are never resized."""

from collections.abc import Iterator
from contextlib import contextmanager

from hwnas.data.base import ImageData
from hwnas.data.foreign import Decoded
from hwnas.support.errors import HwnasError


@contextmanager
def size_advice(data: ImageData | Decoded) -> Iterator[None]:
    """Where nothing fits, the size of such images is a likelier cause than the limit."""
    try:
        yield
    except HwnasError as error:
        cause, is_about_size, _ = str(error).partition(" Raise the limit")
        advice = [finding.text for finding in data.findings if finding.kind == "values"]
        if is_about_size and advice:
            raise HwnasError(f"{cause} {advice[0]} Otherwise, loosen that limit.") from error
        raise
