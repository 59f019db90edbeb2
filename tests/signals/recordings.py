"""Small made-up sounds and motions."""

from pathlib import Path

import numpy as np
import soundfile

from hwnas.data.sounds.files import SoundOpener

PITCHES, PACES = {"low": 300, "high": 1500}, {"idle": 0, "slow": 1, "fast": 4}


def tone(pitch, seconds=0.2, rate=8000, level=0.3):
    times = np.arange(round(seconds * rate)) / rate
    return level * np.sin(2 * np.pi * pitch * times) * np.hanning(len(times))


def save(path, samples, rate=8000, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def sounds(root="sounds", takes=4, background_s=12):
    rng = np.random.default_rng(0)
    for name, pitch in PITCHES.items():
        for speaker in ("ann", "bob", "cy", "di", "ed"):
            for take in range(takes):
                own = tone(pitch * rng.uniform(0.9, 1.1), level=rng.uniform(0.1, 0.5))
                save(f"{root}/{name}/{name}_{speaker}_{take}.wav", own)
    if background_s:
        save(f"{root}/_background_noise_/hum.flac", rng.normal(0, 0.01, 8000 * background_s))
    return root


def motion(pace, seconds=6, rate=50, seed=0):
    """Times in milliseconds, and three axes."""
    rng, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    swing = np.sin(2 * np.pi * pace * times + rng.uniform(0, 6)) * bool(pace)
    values = np.stack([swing, swing / 2, 9.8 + 0 * swing], 1) + rng.normal(0, 0.05, (len(times), 3))
    return np.column_stack([1000 * times, values]).round(3)


def save_log(path, rows, header="time,ax,ay,az", separator=","):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = [separator.join(map(str, row)) for row in np.asarray(rows).tolist()]
    Path(path).write_text("\n".join([header] * bool(header) + lines) + "\n")
    return Path(path)


def motions(root="motions", count=6):
    for name, pace in PACES.items():
        for take in range(count):
            save_log(f"{root}/{name}/{take}.csv", motion(pace, seed=10 * pace + take))
    return root


def machines(root, takes, seconds):
    """Two normal paces, and a fault at a pace between them."""
    for label, pace, count in (
        ("normal/slow", 2, takes),
        ("normal/fast", 14, takes),
        ("slip", 6, 2),
    ):
        for take in range(count):
            save_log(f"{root}/{label}/{take}.csv", motion(pace, seconds, seed=10 * pace + take))
    return root


def read_sound(path, rate):
    return np.concatenate([*SoundOpener(reads_payloads=True).sound(path, rate).blocks(rate)])
