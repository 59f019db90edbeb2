"""Made-up pictures that show a value."""

from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 24


def dials(values, period=10, noise=6, seed=0):
    """A needle that is thick at its hub, and turns once in a period."""
    angles = 2 * np.pi * np.asarray(values)[:, None, None] / period
    y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
    along, across = x * np.sin(angles) - y * np.cos(angles), x * np.cos(angles) + y * np.sin(angles)
    needles = (3.5 - along / 3 - abs(across)).clip(0, 1) * (along + 2).clip(0, 1)
    return _noisy(200 - 150 * needles, noise, seed)


def dial_files(count=40, folder="dials"):
    Path(folder).mkdir()
    for value, pixels in zip(values := np.arange(count) * 10 / count, dials(values), strict=True):
        Image.fromarray(pixels).save(f"{folder}/{value:.2f}_meter.png")


def lamps(values, noise=6, seed=0):
    """Dials that point anywhere, under as much light as each value from 0 to 1 says."""
    pixels = dials(np.random.default_rng(seed + 1).uniform(0, 10, len(values)), noise=0)
    return _noisy(pixels * (0.4 + 0.8 * np.asarray(values)[:, None, None]), noise, seed)


def _noisy(pixels, noise, seed):
    return np.random.default_rng(seed).normal(pixels, noise).clip(0, 255).astype(np.uint8)
