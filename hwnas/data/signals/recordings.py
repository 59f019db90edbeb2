"""Reads one recording, from an ordinary file or from Edge Impulse's JSON or CBOR."""

import json
from functools import lru_cache
from pathlib import Path

import cbor2
import numpy as np
from numpy.typing import NDArray

from hwnas.data.folders import (
    UnreadableError,
    suffix_of,
)
from hwnas.data.signals.columns import Roles
from hwnas.data.signals.sensor_files import Log, read_recording
from hwnas.data.signals.sound_files import rate_and_seconds, read_sound, resampled
from hwnas.data.signals.sounds import as_pcm
from hwnas.support.sheets import MAX_BYTES

PAYLOADS = ("json", "cbor")


@lru_cache(1)
def _payload(file: str, version: int) -> Log:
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
    return Log(channels, values[rows], rows, rows.astype(np.float64) * step)


def _log_in(file: str) -> Log:
    return _payload(file, Path(file).stat().st_mtime_ns)


def measured(file: str) -> tuple[int, float]:
    if suffix_of(file) not in PAYLOADS:
        return rate_and_seconds(file)
    log = _log_in(file)
    return (rate := max(1, round(log.rate or 1))), len(log.values) / rate


def decoded_sound(file: str, rate: float) -> NDArray[np.int16]:
    """Of a sound file, or of a JSON or CBOR one."""
    if suffix_of(file) not in PAYLOADS:
        return read_sound(file, rate)
    return as_pcm(resampled(_log_in(file).values.mean(axis=1), measured(file)[0], rate))[:, None]


def sensor_log(
    file: str,
    rate: float | None,
    columns: list[str] | None,
    roles: Roles | None = None,
    former: bool = False,
) -> Log:
    """The samples of a JSON, CBOR or CSV file. The other arguments are for the last."""
    if suffix_of(file) in PAYLOADS:
        return _log_in(file)
    return read_recording(Path(file), rate, columns, roles, former)
