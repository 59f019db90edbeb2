"""Says where a disk is full. The system's own error names no file once that is open."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath

from hwnas.support.errors import HwnasError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(path: str | PathLike[str]) -> Iterator[None]:
    """Makes any OSError of the enclosed code name this path, in place of a draft's or of none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), fspath(path)) from error


@contextmanager
def full_disk_explained() -> Iterator[None]:
    """Turns the error of a full disk into a message. All that hwnas writes outside the folder for
    temporary files has a name, so an error with none is taken to come from there."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        place = error.filename or f"A temporary file in {tempfile.gettempdir()}"
        or_move = "" if error.filename else " or set TMPDIR to a larger disk"
        explained = HwnasError(
            f"{place} cannot be written ({error.strerror}). Free some space{or_move}, and run "
            "again."
        )
        for note in getattr(error, "__notes__", ()):
            explained.add_note(note)
        raise explained from error
