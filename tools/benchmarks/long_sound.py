"""The memory and the time that `inspect` and `predict` take for hours of sound.

    tools/bench long_sound [--hours=3] [--forms long stereo many]

It makes the sound in a temporary folder: up to 640 MB an hour. Each measurement has a process of
its own, and needs Linux.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import hwnas

from .common import print_table

# Each has its title, its rate, its channels, and the seconds of a file, where it has several.
FORMS = {
    "long": ("One file, 16 kHz", 16_000, 1, None),
    "stereo": ("One file, 44.1 kHz stereo", 44_100, 2, None),
    "many": ("Files of a second, 16 kHz", 16_000, 1, 1),
}
PITCHES, TAKES = {"low": 300, "high": 1500}, 20
QUICK = {"wandb.mode": "disabled", "cache_dir": None, "max_evaluations": 1, "train.epochs": 10}


def write(path: Path, seconds: int, pitch: int, rate: int = 16_000, channels: int = 1) -> None:
    """Faint noise, with a beep at its start and every ten seconds."""
    rng, times = np.random.default_rng([*path.name.encode(), pitch]), np.arange(rate) / rate
    beep = 0.3 * np.sin(2 * np.pi * pitch * rng.uniform(0.9, 1.1) * times) * np.hanning(rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", rate, channels) as file:
        for second in range(seconds):
            noise = 0.05 * (rng.random((rate, channels), np.float32) - 0.5)
            file.write(noise + beep[:, None] if second % 10 == 0 else noise)


def write_classes(folder: Path) -> None:
    for name, pitch in PITCHES.items():
        for take in range(TAKES):
            write(folder / name / f"{take}.wav", 1, pitch)


def trained(folder: Path) -> Path:
    write_classes(folder / "words")
    write(folder / "words/background/room.wav", 40, 0)
    with redirect_stdout(StringIO()):
        hwnas.build(folder / "words", "nrf52840", "2m", folder / "run", QUICK)
    return folder / "run"


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def measured(command: str, module: str, *arguments: Path) -> list[str]:
    import_module(f"hwnas.{module}")  # the command would load it on first use
    before, start = megabytes("VmRSS"), time.perf_counter()
    getattr(hwnas, command)(*arguments)
    return [f"{megabytes('VmHWM') - before:.0f}", f"{time.perf_counter() - start:.0f}"]


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=3)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=[*FORMS])
    options, rows = parser.parse_args(), []
    seconds = round(3600 * options.hours)
    with tempfile.TemporaryDirectory() as home:
        run = apart(trained, Path(home))
        for title, rate, channels, each in (FORMS[form] for form in options.forms):
            with tempfile.TemporaryDirectory() as name:
                write_classes(data := Path(name))
                for number in range(seconds // (each or seconds)):
                    path = data / "beeps" / f"{number}.wav"
                    write(path, each or seconds, PITCHES["high"], rate, channels)
                inspected = apart(measured, "inspect", "config.resolved", data)
                predicted = apart(measured, "predict", "api.predicting", run, data / "beeps")
            rows.append([title, *inspected, *predicted])
    titles = [f"`{name}`, {unit}" for name in ("inspect", "predict") for unit in ("MB", "s")]
    print_table([f"{options.hours:g} hours as", *titles], rows)
    print("MB is the peak of resident memory above that after the imports.")


if __name__ == "__main__":
    main()
