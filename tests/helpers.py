import csv
import itertools
import json
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import hwnas
from hwnas import Accuracy, Gate
from hwnas.architecture import Shape, TaskShape
from hwnas.conformal import NoFilter
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import Storage
from hwnas.search.budget import Budget
from hwnas.search.loop import Loop
from hwnas.spaces import Edge, Layerwise, LeNet, MobileNet, ResNet
from hwnas.targets import Analytical
from hwnas.trials.trial import Outcome

ROOT = Path(__file__).parents[1]
KNOBS = {name: [0, 1, 2, 3] for name in "abcd"}
NAMES = ['a "b" ??= \\', "grün*", "猫"]
SERIAL = ("--executor=Serial", "--executor.threads=1")


def landscape(knobs):
    """Smooth, with a little fixed noise, and highest near a=3, b=1, c=2, d=0."""
    a, b, c, d = (int(knobs[name]) for name in "abcd")
    noise = 0.004 * math.sin(1000 * (a + 4 * b + 16 * c + 64 * d))
    return round(0.9 - 0.02 * ((a - 3) ** 2 + (b - 1) ** 2 + (c - 2) ** 2 + d**2) + noise, 6)


def size(knobs):
    return {"size_kb": 1.0 + sum(int(value) for value in knobs.values())}


def write_table(path):
    lines = ["a,b,c,d,accuracy,size_kb,accuracy_cheap"]
    for values in itertools.product(*KNOBS.values()):
        knobs = dict(zip(KNOBS, values, strict=True))
        cheap = round(landscape(knobs) - 0.01 * values[0], 6)
        lines.append(",".join(map(str, [*values, landscape(knobs), size(knobs)["size_kb"], cheap])))
    path.write_text("\n".join(lines) + "\n")
    return path


def spectrograms(mean, path="sound.npz"):
    rng, labels = np.random.default_rng(0), np.arange(150) % 3
    stripes = np.sin(np.arange(49)[:, None] * (0.4 + labels[:, None, None]))
    np.savez(path, x=mean + 4 * stripes + rng.normal(size=(150, 49, 10)), y=labels)
    return "--data=Arrays", f"--data.path={path}"


def photos(root="photos", seed=0):
    rng = np.random.default_rng(seed)
    for label, name in enumerate(NAMES):
        Path(root, name).mkdir(parents=True)
        for index in range(20):
            pixels = rng.integers(120, size=(*rng.integers(24, 50, 2), 3), dtype=np.uint8)
            pixels[..., label] += 100
            Image.fromarray(pixels).save(Path(root, name, f"{index}.JPG"))
    return "--data=ImageFolder", f"--data.path={root}"


def assert_agrees(run, data):
    """On a run's own data, `evaluate` keeps the test examples, and scores them as the C did."""
    card, found = run.card, hwnas.evaluate(run, data)
    assert card["c"]["verified"] and found.metric == card["metric"]
    assert (found.score, found.examples) == (card["accuracy_int8"], card["test_images"])
    assert json.loads(json.dumps(found.as_data(), allow_nan=False))["left_out"] > found.examples / 9
    return found


def trial_rows(run):
    """trials.csv without what a resume or a cache may change."""
    with (Path(run) / "trials.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [{k: v for k, v in row.items() if k not in ("seconds", "cached")} for row in rows]


def summary_of(run):
    return json.loads((Path(run) / "summary.json").read_text())


def events(run, kind):
    path = Path(run) / "journal.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def parsed(words):
    from hwnas.cli.arguments import config_and_overrides
    from hwnas.config.resolved import Config

    return Config(*config_and_overrides(words))


def start_command(*arguments):
    command = [sys.executable, "-m", "hwnas", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def all_dead(processes):
    def dead(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(dead, processes))


def random_architectures(count, seed=0):
    """Over every space, bit-width and kind of input shape."""
    spaces = [Edge(), Edge(bits=[4, 8]), LeNet(), ResNet(), MobileNet()]
    spaces += [Layerwise(family) for family in ("LeNet", "ResNet", "MobileNet")]
    shapes = [(32, 32, 3), (8, 8, 1), (49, 10, 1), (28, 28, 1), (17, 23, 4), (3, 2, 1), (40, 30, 3)]
    rng = np.random.default_rng(seed)
    for index in range(count):
        task = TaskShape(Shape(*shapes[index % len(shapes)]), int(rng.choice([2, 3, 10, 100])))
        space = spaces[index % len(spaces)].for_task(task, resizable=True)
        yield space.architecture(space.sample(rng), task)


def network_loop(space, proposer, filter=None, gate=None, limits=None, folder=None):
    problem = Problem(space, Accuracy(), limits, Analytical(), TaskShape(Shape(32, 32, 3), 10))
    storage = folder and Storage(Path(folder))
    loop = Loop(problem, proposer, filter or NoFilter(), gate or Gate(), storage=storage)
    loop.open()
    return loop


def drive_loop(loop, accuracy, count):
    """Gives each proposal a made-up accuracy, in place of a training."""
    loop.budget, loop.stopped = Budget(count), None
    for trial in iter(loop.ask, None):
        loop.tell(trial.number, Outcome(accuracy(trial)))
    return loop.trials
