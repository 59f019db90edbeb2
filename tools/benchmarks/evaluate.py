"""`evaluate` and `suggest`: their speed, the worth of the suggested files, and the gain from data.

    tools/bench evaluate speed RUN CLIPS CHECKOUT ITS_RUN
    tools/bench evaluate labelling RUN POOL TEST
    tools/bench evaluate doubling RUN LARGER_RUN

`speed` times the CPU of `predict` in CHECKOUT, an earlier version, with a run that it built. It
then times `evaluate` here, with that run and with RUN. Each call has a process of its own: on the
class folders in CLIPS, and on an hour of those clips in noise. The runs must have a quiet class.

`labelling` draws five pools of 600 photos from the class folders in POOL. It adds 50 of each to
RUN's training data, the suggested ones or random ones, and scores the task's probe on a frozen
pretrained network on TEST. The random arm is the mean of 20 draws a pool.

`doubling` compares the gain that `evaluate` expects with that of a run on more data, which has
the same test examples.

Each adds its result to results/evaluate.jsonl.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import hwnas
from hwnas.architecture import Shape, TaskShape
from hwnas.architecture.graph import head_start, lower
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.kinds import ModelInput
from hwnas.data.pictures.decoding import decode
from hwnas.data.pictures.kind import Pictures
from hwnas.data.splitting.remembered import Role
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.evaluating.advice import EXPONENTS
from hwnas.pipeline.evaluating.recording import known_by
from hwnas.pipeline.evaluating.suggesting import are_new, covering
from hwnas.pipeline.finished_run import FinishedRun

from .common import RESULTS_FOLDER, ROOT, half_width, store_cell

POOL, PICKS, DRAWS, SEEDS = 600, 50, 20, 5
SHAPE, BLOCKS = Shape(96, 96, 3), 13
TIMED = """
import sys, time, hwnas
call = getattr(hwnas, sys.argv[1])
imported = time.process_time()
call(*sys.argv[2:], listener=lambda event: None)
print(imported, time.process_time() - imported)
"""


def write_hour(clips: Path, path: Path) -> None:
    """Faint noise, with one of the clips played backwards every ten seconds."""
    rng, files = np.random.default_rng(0), sorted(clips.glob("*/*.wav"))
    rate = soundfile.info(files[0]).samplerate
    path.parent.mkdir(parents=True)
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        for number in rng.integers(len(files), size=360):
            block, clip = rng.normal(0, 0.003, 10 * rate), soundfile.read(files[number])[0]
            block[: len(clip)] += clip[::-1]
            file.write(block.clip(-1, 1))


def speed(run: Path, clips: Path, before: Path, its_run: Path) -> dict:
    def seconds(code: Path, *words: object) -> list[float]:
        command = [sys.executable, "-P", "-c", TIMED, *map(str, words)]
        said = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)})
        return [round(float(word), 2) for word in said.split()]

    with tempfile.TemporaryDirectory() as hour:
        write_hour(clips, Path(hour, "background", "hour.wav"))
        calls = {
            "predict before": (before, "predict", its_run),
            "evaluate, the same run": (ROOT, "evaluate", its_run),
            "evaluate": (ROOT, "evaluate", run),
        }
        times = {
            f"{name}, {title}": seconds(*call, data)
            for title, data in (("clips", clips), ("hour", hour))
            for name, call in calls.items()
        }
    models = (Deliverable.of(FinishedRun(folder)).model for folder in (its_run, run))
    return {"architectures": [str(one.architecture) for one in models], "imports and call": times}


def labelling(run: Path, pool: Path, test: Path) -> dict:
    from hwnas.networks.pretrained import USUAL, Pretrained
    from hwnas.training.probes import head_features

    chosen = Deliverable.of(finished := FinishedRun(run))
    model, source = chosen.model, Pretrained(USUAL[1])
    network = source.network(cut := source.architecture(TaskShape(SHAPE, 2), BLOCKS))

    def described(files: list[Path]) -> Examples:
        """With each one's frozen features as its targets."""
        labels = np.array([model.classes.index(file.parent.name) for file in files])
        own = Examples.of(np.stack([decode(file, SHAPE, "stretch") for file in files]), labels)
        [rows] = head_features(
            network, [head_start(lower(cut))], Dataset(own, own, ()), own
        ).values()
        return Examples.of(np.zeros((len(files), 1, 1, 1)), labels, rows)

    files = sorted(pool.glob("*/*"))
    inputs = np.stack([Pictures.load(str(file), ModelInput(chosen.input)) for file in files])
    is_new = are_new(Examples.of(inputs, np.zeros(len(inputs))), known_by(finished, chosen))
    files, features = np.array(files)[is_new].tolist(), model.features(inputs[is_new])
    first = sorted(Path(finished.settings.data.path, "train").glob("*/*"))
    every, tested = described(first + files), described(sorted(test.glob("*/*")))

    def accuracy(added: np.ndarray) -> float:
        own = every.subset(np.isin(every.indices, np.r_[: len(first), len(first) + added]))
        probe = finished.task.probe(own.targets, own, Dataset(own, own, model.classes))
        return float(
            np.mean((tested.targets @ probe.weight.T + probe.bias).argmax(1) == tested.labels)
        )

    suggested, random = [], []
    for rng in map(np.random.default_rng, range(SEEDS)):
        drawn = rng.permutation(len(files))[:POOL]
        suggested.append(accuracy(drawn[covering(features[drawn], PICKS)]))
        random.append(np.mean([accuracy(rng.permutation(drawn)[:PICKS]) for _ in range(DRAWS)]))
    leads = np.subtract(suggested, random)
    return {
        "labelled": len(first), "tested": len(tested), "without": round(accuracy(np.arange(0)), 4),
        "suggested": np.round(suggested, 4).tolist(), "random": np.round(random, 4).tolist(),
        "lead": round(leads.mean(), 4), "half_width": round(half_width(leads), 4),
    }  # fmt: skip


def doubling(run: Path, larger: Path) -> dict:
    """The exponent is the one at which the smaller run's gap would shrink to the larger one's."""
    small, large = (Deliverable.of(FinishedRun(folder)) for folder in (run, larger))
    sizes = [[*one.known.remembered.roles.values()].count(Role.TRAIN) for one in (small, large)]
    scores = [hwnas.Run(folder).winner.test_int8 for folder in (run, larger)]
    trained, times = known_by(FinishedRun(run), small).seen.score, sizes[1] / sizes[0]
    gap, later = (trained - score for score in scores)
    return {
        "examples": sizes,
        "scores": scores,
        "expected": [round(trained - gap * times**-power, 3) for power in EXPONENTS],
        "exponent": round(-math.log(later / gap, times), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["speed", "labelling", "doubling"])
    parser.add_argument("paths", nargs="+", type=lambda text: Path(text).absolute())
    parser.add_argument("--results", type=Path, default=RESULTS_FOLDER / "evaluate.jsonl")
    options = parser.parse_args()
    found = globals()[options.action](*options.paths)
    store_cell(
        options.results, cell := {"action": options.action, "run": options.paths[0].name} | found
    )
    print(json.dumps(cell))


if __name__ == "__main__":
    main()
