"""What a front end costs on a device, and the twin of the one for sensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd, Shape
from hwnas.backends import log_mel
from hwnas.backends.base import Price
from hwnas.backends.placement import round_up

FRACTION_BITS = 8
USUAL_DECISIONS = 5  # in a window
_STREAM_CODE, _STREAM_COUNTERS = 650, 44


class _Counts(NamedTuple):
    """Instructions for each turn of a front end's loops, and bytes of code, from an emulator."""

    butterfly: int
    point: int
    band: int
    value: int  # of a sensor
    push: int  # of a frame in a stream
    move: int  # of a sample into a frame
    copy: int  # of a feature into the input
    sound_code: int
    stages_code: int  # of each pair of the FFT's later stages
    sensor_code: int


_COUNTS = {
    "m4": _Counts(15, 29, 60, 190, 24, 4, 6, sound_code=1100, stages_code=300, sensor_code=1500),
    "m0plus": _Counts(
        33, 116, 130, 260, 32, 6, 8, sound_code=1400, stages_code=380, sensor_code=1700
    ),
    # The M4's loops, scaled to the count of a whole window. A stream is priced as on the M0+.
    "rv32": _Counts(19, 36, 75, 260, 32, 6, 8, sound_code=1350, stages_code=340, sensor_code=2300),
}


def scaled(
    samples: NDArray[np.float32], centres: Sequence[float], gains: Sequence[float]
) -> NDArray[np.int8]:
    """Quantizes sensor samples, whose last axis is the channels, as the C does. The two float
    operations cannot be fused, so every compiler rounds them alike."""
    limit = np.float32(127 << FRACTION_BITS)
    with np.errstate(over="ignore", invalid="ignore"):
        fine = (samples - np.array(centres, np.float32)) * _fine_gains(gains)
    whole = np.nan_to_num(fine.clip(-limit, limit)).astype(np.int32)
    return np.asarray((whole + (1 << FRACTION_BITS - 1)) >> FRACTION_BITS, np.int8)


def _fine_gains(gains: Sequence[float]) -> NDArray[np.float32]:
    return np.array(gains, np.float32) * np.float32(1 << FRACTION_BITS)


def scratch_bytes(front_end: FrontEnd) -> int:
    return 4 * log_mel.fft_size(front_end) if front_end.bands else 0


def usual_step(front_end: FrontEnd) -> int:
    """The frames between the decisions of a stream that runs whole windows, and is fast enough."""
    return max(1, round(front_end.frames / USUAL_DECISIONS))


def stream_bytes(front_end: FrontEnd, classes: int) -> int:
    """The size of a stream that runs whole windows."""
    pending = 2 * front_end.frame if front_end.bands else 0
    parts = front_end.frames * front_end.features, pending, 2 * classes
    return _STREAM_COUNTERS + sum(round_up(part, 4) for part in parts)


def instructions(front_end: FrontEnd, core: str) -> int:
    """The instructions that load a whole window. A stream needs them only for its new frames."""
    if not front_end.bands:
        return front_end.samples * front_end.channels * _COUNTS[core].value
    size = log_mel.fft_size(front_end)
    butterflies = size // 4 * (size.bit_length() - 2)
    each = butterflies * _COUNTS[core].butterfly + size * _COUNTS[core].point
    return front_end.frames * (each + front_end.bands * _COUNTS[core].band)


def frame_instructions(front_end: FrontEnd, core: str) -> float:
    """What a stream spends on one new frame, with taking in its samples."""
    buffering = _COUNTS[core].push + front_end.frame * _COUNTS[core].move
    return instructions(front_end, core) / front_end.frames + buffering


def input_instructions(front_end: FrontEnd, core: str) -> int:
    """What a stream spends on copying a whole window's frames into the input."""
    return front_end.frames * front_end.features * _COUNTS[core].copy


def flash_bytes(front_end: FrontEnd, core: str) -> int:
    """The front end's code and tables, with the stream's code and the compiler's own helpers."""
    if not front_end.bands:
        return _COUNTS[core].sensor_code + _STREAM_CODE + 8 * front_end.channels
    tables = 2 * front_end.frame + 3 * log_mel.fft_size(front_end) + 2 * front_end.bands
    code = _COUNTS[core].sound_code + _COUNTS[core].stages_code * len(_stage_lengths(front_end))
    return code + _STREAM_CODE + tables


def ram_bytes(front_end: FrontEnd, classes: int) -> int:
    """A bound, as the scratch mostly fits in the arena."""
    return scratch_bytes(front_end) + stream_bytes(front_end, classes)


def with_front_end(price: Price, front_end: FrontEnd, classes: int, core: str) -> Price:
    ram = price.ram_bytes + ram_bytes(front_end, classes)
    return Price(price.flash_bytes + flash_bytes(front_end, core), ram, price.cycles)


def template_values(contract: Mapping[str, Any]) -> dict[str, Any]:
    """What the templates of sounds and sensors need, worked out from a card's `input`."""
    front_end = FrontEnd(**contract["front_end"])
    is_row = Shape(*contract["shape"]) == front_end.row
    values: dict[str, Any] = {
        "front_end": front_end,
        "is_row": is_row,
        "frame_step": front_end.features if is_row else 1,
        "feature_step": 1 if is_row else front_end.frames,
        "scratch_bytes": scratch_bytes(front_end),
    }
    if not front_end.bands:
        centres = np.array(contract["centres"], np.float32)
        return values | {
            "centres": centres.tolist(),
            "gains": _fine_gains(contract["gains"]).tolist(),
        }
    half = log_mel.fft_size(front_end) // 2
    bits = half.bit_length() - 1
    order = np.array([int(f"{place:0{bits}b}"[::-1], 2) for place in range(0, half, 2)])
    tables = log_mel.tables(front_end)
    twiddles = np.stack([tables.cosines, tables.sines], 1)
    values |= {"tables": tables, "half": half, "order": order, "twiddles": twiddles}
    return values | {"lengths": _stage_lengths(front_end)}


def _stage_lengths(front_end: FrontEnd) -> list[int]:
    """After its first two, the lengths at which the FFT begins a pair of stages, or its last."""
    return [1 << bits for bits in range(2, log_mel.fft_size(front_end).bit_length() - 2, 2)]
