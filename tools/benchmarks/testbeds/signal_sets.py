"""Made-up sounds and motions whose classes differ in one respect that augmentation changes."""

from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from scipy.spatial.transform import Rotation

SOUND_RATE, SENSOR_RATE, MOTION_S = 16_000, 50, 10


def hum(file: Path, rng, decibels=0.0, pitch=1.0, hiss=0.002) -> None:
    """A second of a tone and its overtones. Takes differ a little in pitch and in loudness."""
    times = np.arange(SOUND_RATE) / SOUND_RATE
    hertz = 220 * pitch * rng.uniform(0.99, 1.01)
    wave = sum(np.sin(2 * np.pi * n * hertz * times + rng.uniform(0, 7)) / n for n in range(1, 6))
    wave = 0.05 * wave + rng.normal(0, hiss, len(times))
    level = 10 ** ((decibels + rng.uniform(-0.5, 0.5)) / 20)
    soundfile.write(file.with_suffix(".wav"), level * wave, SOUND_RATE)


def swing(file: Path, rng, speed=1.0, strength=1.0, degrees=0.0) -> None:
    """An accelerometer that swings. Takes differ a little in speed, strength and tilt."""
    times = np.arange(MOTION_S * SENSOR_RATE) / SENSOR_RATE
    phase = 2 * np.pi * 2 * speed * rng.uniform(0.97, 1.03) * times + rng.uniform(0, 7)
    axes = np.stack([3 * np.sin(phase), 1.5 * np.cos(phase), np.sin(2 * phase)], axis=1)
    axes = strength * rng.uniform(0.97, 1.03) * axes + [0, 0, 9.81]
    tilt = Rotation.from_euler("x", degrees + rng.uniform(-2, 2), degrees=True)
    rows = np.column_stack([1000 * times, tilt.apply(axes) + rng.normal(0, 0.1, axes.shape)])
    np.savetxt(file.with_suffix(".csv"), rows, "%.3f", ",", header="time_ms,ax,ay,az", comments="")


SETS = {
    "loudness-6dB": [hum, partial(hum, decibels=6)],
    "loudness-3dB": [hum, partial(hum, decibels=3)],
    "three-levels": [partial(hum, decibels=decibels) for decibels in (-6, 0, 6)],
    "pitch": [hum, partial(hum, pitch=1.06)],
    "hiss": [hum, partial(hum, hiss=0.008)],
    "two-of-six": [partial(hum, decibels=6), *(partial(hum, pitch=1.5**n) for n in range(5))],
    "speed-15": [swing, partial(swing, speed=1.15)],
    "speed-25": [partial(swing, speed=1.25**n) for n in range(3)],
    "strength": [swing, partial(swing, strength=1.2)],
    "tilt": [swing, partial(swing, degrees=10)],
}
"""By name, what records a take of each class."""


def write_set(classes, folder: Path, takes: int, seed: int = 0) -> Path:
    rng = np.random.default_rng(seed)
    for label, record in enumerate(classes):
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        for take in range(takes):
            record(folder / f"class{label}" / f"take{take}", rng)
    return folder
