"""A machine whose clock moves only with its training steps, so that no test depends on speed."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_digits

import hwnas
from hwnas.architecture.graph import macs
from hwnas.backends.cores import Machine
from hwnas.data.augmentation import FOR_PHOTOS
from hwnas.pipeline.building import planning, rounds
from hwnas.pipeline.building.machine import Timing
from hwnas.search import budget
from hwnas.training import Classifier

FINISHING = 4.0
QUICK = {
    "teacher": None, "executor": "Serial", "executor.threads": 1, "cache_dir": None,
    "proxy.min_steps": 0, "proxy.max_images": 64, "trainer.max_epochs": 2, "train.tolerance": 1,
    "train.ranges": "extremes", "space.widths": [[8, 16], [8, 16, 32]], "space.stem_widths": [4, 8],
    **{f"augmentation.{key}": type(value)() for key, value in FOR_PHOTOS.items()},
}  # fmt: skip


@pytest.fixture
def machine(monkeypatch, brief_preparation):
    """A step takes `pace` seconds, and is expected to take one. `on_step` may interfere."""
    state = SimpleNamespace(now=0.0, pace=1.0, steps=0, on_step=lambda: None, per_mac=0.0)
    state.finishing = FINISHING
    step = Classifier.training_step

    def slowly(*arguments):
        state.now, state.steps = state.now + state.pace, state.steps + 1
        state.on_step()
        return step(*arguments)

    @contextmanager
    def timer(*unused):
        yield lambda architecture: Timing(1 + state.per_mac * macs(architecture), state.finishing)

    monkeypatch.setattr(Classifier, "training_step", slowly)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: state.now))
    monkeypatch.setattr(planning, "timer", timer)
    monkeypatch.setattr(planning, "timed_finishing", lambda *_: state.finishing)
    monkeypatch.setattr(planning, "FEWEST_STEPS", 30)
    monkeypatch.setattr(planning.estimates, "FEWEST_TUNING_STEPS", 10)
    monkeypatch.setattr(Machine, "programs", ("no-emulator",))
    monkeypatch.setattr(rounds, "write_report", lambda runs: "no page")
    return state


def save_digits(path="data.npz", classes=3, count=None):
    digits = load_digits()
    chosen = np.flatnonzero(digits.target < classes)[:count]
    np.savez(path, x=(digits.images[chosen] * 15).astype(np.uint8), y=digits.target[chosen])
    return path


@pytest.fixture
def build(machine):
    save_digits()

    def run(time=100, out="run", data="data.npz", board=None, from_run=None, **keys):
        keys = {key.replace("__", "."): value for key, value in keys.items()}
        return hwnas.build(data, board, time, out, QUICK | keys, from_run=from_run)

    return run
