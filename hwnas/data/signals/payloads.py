"""Edge Impulse's JSON and CBOR files, which hold a sound or a sensor's samples as a list."""

import json
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cbor2
import numpy as np
from numpy.typing import NDArray

from hwnas.data.kinds import UnreadableError
from hwnas.data.layouts.folders import suffix_of
from hwnas.support.sheets import MAX_BYTES

PAYLOADS = ("json", "cbor")
LABELS, BOXES = "info.labels", "bounding_boxes.labels"  # the other files of an export


class Payload(NamedTuple):
    """`rows` says where each sample was among the file's, and `times` are in seconds."""

    channels: list[str]
    values: NDArray[np.float64]
    rows: NDArray[np.int64]
    times: NDArray[np.float64]


def is_exported(path: Path) -> bool:
    """Whether a file lies in an export, whose CSV files have a `timestamp` in milliseconds."""
    folders = path.absolute().parents
    is_named = folders[0].name.lower() in ("training", "testing") and path.name.count(".") > 1
    return is_named or any((folder / LABELS).is_file() for folder in folders[:3])


def read_payload(file: str) -> Payload:
    return _payload(file, Path(file).stat().st_mtime_ns)


@lru_cache(1)
def _payload(file: str, version: int) -> Payload:
    """`version` tells a file from an earlier one at its path."""
    if Path(file).stat().st_size > MAX_BYTES:
        raise UnreadableError("past the limit of 64 MiB")
    suffix, data = suffix_of(file), Path(file).read_bytes()
    try:
        payload = (cbor2.loads(data) if suffix == "cbor" else json.loads(data))["payload"]
        channels = [str(sensor["name"]) for sensor in payload["sensors"]]
        values = np.array(payload["values"], np.float64).reshape(len(payload["values"]), -1)
        step = float(payload["interval_ms"]) / 1000
    except (
        ValueError,
        LookupError,
        TypeError,
        OverflowError,
        RecursionError,
        cbor2.CBORError,
    ) as error:
        raise UnreadableError(f"not a recording in Edge Impulse's {suffix.upper()}") from error
    rows = np.flatnonzero((abs(values) < 1e30).all(axis=1))
    if values.shape[1] != len(channels) or len(rows) < 2 or not 0 < step < np.inf:
        raise UnreadableError("its values, sensors and interval do not agree")
    return Payload(channels, values[rows], rows, rows.astype(np.float64) * step)
