"""A size-capped store of bytes on disk that many processes can share."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically

FORMAT = "v1"
BLOCK_BYTES = 4096  # what even a tiny entry takes on disk
_DIGEST_BYTES = 32


class Cache:
    """A folder of checksummed entries, in which a damaged one reads as missing. The least recently
    used go first when it outgrows its cap. A `lazy` cache makes no folder until it is written
    to."""

    def __init__(self, folder: str | Path, max_mb: float = 2048, lazy: bool = False) -> None:
        require(max_mb > 0, f"cache_max_mb must be above 0, not {max_mb}.")
        self.folder = Path(folder).expanduser().absolute() / FORMAT
        self.max_bytes = max_mb * (1 << 20)
        self._unswept_bytes = self.max_bytes  # so that the first write sweeps
        if not lazy:
            with self._writing():
                pass

    def has(self, key: str) -> bool:
        """Whether an entry seems to exist. It reads nothing, and so cannot see damage."""
        return (self.folder / "entries" / key).exists()

    def get(self, key: str) -> bytes | None:
        path = self.folder / "entries" / key
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        payload = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] != _checksum(key, payload):
            return None
        with suppress(OSError):
            os.utime(path)
        return payload

    def put(self, key: str, payload: bytes) -> None:
        with self._writing():
            entry = _checksum(key, payload) + payload
            write_atomically(self.folder / "entries" / key, entry, durable=False)
        self._unswept_bytes += max(len(payload), BLOCK_BYTES)
        if self._unswept_bytes > self.max_bytes / 50:
            self._sweep()

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        """Keeps other processes from computing the same entry. It dies with its holder."""
        lock = FileLock(self.folder / "locks" / key[:3])  # shared stripes bound the file count
        with self._writing():
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            (self.folder / "entries").mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise HwnasError(
                f"The cache {self.folder.parent} cannot be written ({error.strerror}). Free some "
                "space, or set --cache_dir to another folder or to null, and run again."
            ) from error

    def _sweep(self) -> None:
        self._unswept_bytes = 0
        entries = []
        for path in (self.folder / "entries").iterdir():
            with suppress(FileNotFoundError):  # another process may be sweeping too
                status = path.stat()
                entries.append((status.st_mtime, max(status.st_size, BLOCK_BYTES), path))
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if total <= 0.9 * self.max_bytes:
                break
            with suppress(OSError):  # Windows keeps a file that another process is reading
                path.unlink()
            total -= size


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
