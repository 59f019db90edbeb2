"""Opens sound files whose headers misstate their length, and names those that need converting."""

import io
import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hwnas.data.layouts.folders import KIND_OF, suffix_of

_FOREIGN = "in a format that hwnas does not read"
LEAST_LOST_BYTES = 1024  # fewer after a WAV's stated end are padding
MP3_RATES_APART = 40  # the highest bit rate over the lowest
_FOREIGN_SUFFIXES = {"m4a", "m4b", "aac", "wma", "3gp", "3gpp", "amr", "opus", "caf", "mka", "webm"}
# MP4, Matroska, AMR, Windows Media and raw AAC, which phones and browsers also save as `.wav`.
_FOREIGN_START = re.compile(rb"....ftyp|\x1aE\xdf\xa3|#!AMR|0&\xb2u|\xff[\xf1\xf9]", re.DOTALL)
_PLAIN_WAV, MOST_CLIP_BYTES = struct.Struct("<4s4x14sHI4xHH4sI"), 1 << 18
_CHUNK_NAME = re.compile(rb"[\w ]{4}")


def why_unreadable(path: str) -> str:
    """The reason to give for a file that libsndfile refused."""
    suffix, start = suffix_of(path), b""
    with suppress(OSError), Path(path).open("rb") as file:
        start = file.read(8)
    is_foreign = _FOREIGN_START.match(start) and KIND_OF.get(suffix) in ("sounds", "videos")
    if suffix in _FOREIGN_SUFFIXES or is_foreign:
        return f"{_FOREIGN}. Convert each such file with: ffmpeg -i IN.{suffix} OUT.wav"
    return "not a readable WAV, FLAC, OGG, MP3 or AIFF file"


def needs_converting(why: str) -> bool:
    """Whether a file that was skipped for this reason holds sound in another format."""
    return why.startswith(_FOREIGN)


def plain_clip(path: str) -> tuple[int, NDArray[np.int16]] | None:
    """The rate and the frames of a short WAV file with nothing but the usual header and 16-bit
    samples. libsndfile takes several times as long over one. None for any other file."""
    with suppress(OSError, struct.error), io.FileIO(path) as file:
        if os.fstat(file.fileno()).st_size > MOST_CLIP_BYTES:
            return None
        data = file.readall()
        start, kind, channels, rate, align, bits, name, size = _PLAIN_WAV.unpack_from(data)
        is_plain = (start, kind, bits, name) == (b"RIFF", b"WAVEfmt \x10\0\0\0\1\0", 16, b"data")
        is_whole = 0 < size == len(data) - _PLAIN_WAV.size and align == 2 * channels
        if is_plain and is_whole and 0 < rate < 1 << 31 and 0 < channels <= 2 and not size % align:
            return rate, np.frombuffer(data, "<i2", offset=_PLAIN_WAV.size).reshape(-1, channels)
    return None


def mended(path: str) -> io.FileIO | None:
    """The file as libsndfile must see it to read all of it, or None if it is right as it is."""
    with Path(path).open("rb") as file:
        start = file.read(12)
        if start[:4] == b"RIFF" and start[8:] == b"WAVE":
            place = _short_size_at(file)
            return _EndlessWav(path, place) if place else None
        return UntaggedMp3(path) if _is_untagged_mp3(file, start) else None


class _EndlessWav(io.FileIO):
    """Its samples run to its end, as they do when a recorder stops before it writes their size."""

    def __init__(self, path: str, size_at: int) -> None:
        super().__init__(path)
        self._size = range(size_at, size_at + 4)

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        for place in self._size:
            if start <= place < start + count:
                buffer[place - start : place - start + 1] = b"\xff"
        return count


class UntaggedMp3(io.FileIO):
    """libsndfile guesses the length of an MP3 with no tag from its size and its first frame, and
    stops there. This one seems so large that the guess always lies past its end."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._size = os.fstat(self.fileno()).st_size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            return super().seek(MP3_RATES_APART * self._size + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        if self.tell() > self._size:  # the decoder looks for a title at what seems the end
            buffer[:] = bytes(len(buffer))
            return len(buffer)
        return super().readinto(buffer) or 0


def _short_size_at(file: BinaryIO) -> int | None:
    """Where a WAV states the size of its samples, if more of them follow that size."""
    end = os.fstat(file.fileno()).st_size
    while len(header := file.read(8)) == 8 and _CHUNK_NAME.match(header):
        name, size = struct.unpack("<4sI", header)
        start = file.tell()
        file.seek(size + size % 2, os.SEEK_CUR)
        if name == b"data":
            left, after = end - file.tell(), file.read(LEAST_LOST_BYTES)
            is_lost = len(after) == LEAST_LOST_BYTES and any(after) if size else bool(after)
            return start - 4 if is_lost and not _is_metadata(after, left) else None
    return None


def _is_metadata(after: bytes, left: int) -> bool:
    is_chunk = _CHUNK_NAME.match(after) and int.from_bytes(after[4:8], "little") <= left
    return bool(is_chunk) or after.startswith((b"ID3", b"APETAGEX"))


def _is_untagged_mp3(file: BinaryIO, start: bytes) -> bool:
    has_title = start.startswith(b"ID3")
    title_bytes = 10 + sum(byte << 7 * place for place, byte in enumerate(start[9:5:-1]))
    file.seek(title_bytes * has_title)
    frame = file.read(64)
    is_mp3 = re.match(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", frame)
    return bool(is_mp3) and b"Xing" not in frame and b"Info" not in frame
