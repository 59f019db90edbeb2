"""The audit of a data set: its intervals on chance labels, what it groups, and how long it takes.

    tools/bench audit [chance] [grouped] [speed] [--folder CLASS_FOLDERS]

`chance` gives 60 TrashNet photos three arbitrary labels, and stores each photo several times: as
copies, at other sizes, in a burst or in a drifting clip. Any accuracy above 33% is then a leak. It
scores a nearest-neighbour classifier, which is the worst case, and `hwnas train`, over 20 seeds.

`grouped` prints what the audit takes for copies in public data. The audit reads no label, so links
between two classes would show false merges.

`speed` plants noisy copies among smooth random pictures, and counts those that are found.
"""

import argparse
import io
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import hwnas
from hwnas.data import Arrays, Digits, ImageFolder
from hwnas.data.dataset import Examples
from hwnas.data.scoring import mean_score
from hwnas.data.splitting.splits import Source, Splits

from .common import data_file, parser_for, print_table

CLASSES, OBJECTS, SEEDS, EPOCHS = 3, 60, 20, 15
SIDE, READ_SIDE = 48, 32
Frames = Iterator[tuple[str, Image.Image]]


def copies(photo: Image.Image, rng: np.random.Generator) -> Frames:
    yield from ((name, photo.resize((SIDE, SIDE))) for name in (".png", " - Copy.png"))


def near_copies(photo: Image.Image, rng: np.random.Generator) -> Frames:
    for index in range(4):
        file = io.BytesIO()
        photo.resize([int(rng.integers(32, 128))] * 2).save(file, "JPEG", quality=40 + 15 * index)
        yield f"_{index}.png", Image.open(file)


def frames(
    photo: Image.Image, rng: np.random.Generator, count: int, drifts: bool, separator: str = "_"
) -> Frames:
    """From a camera in the hand: up to 4% of a side and 2 degrees off, with noise and flicker."""
    pose, (width, height) = np.zeros(3), photo.size
    for index in range(count):
        step = rng.uniform(-1, 1, 3) * (2, 0.04 * width, 0.04 * height)
        pose = pose + step / 2 if drifts else step
        moved = photo.rotate(pose[0], Image.Resampling.BILINEAR, translate=tuple(pose[1:]))
        view = moved.crop((width // 8, height // 8, width * 7 // 8, height * 7 // 8))
        pixels = np.asarray(view.resize((SIDE, SIDE))) * rng.uniform(0.9, 1.1)
        pixels = (pixels + rng.normal(0, 4, pixels.shape)).clip(0, 255)
        yield f"{separator}{index}.png", Image.fromarray(pixels.astype(np.uint8))


CASES: dict[str, Callable[[Image.Image, np.random.Generator], Frames]] = {
    "a copy of each": copies,
    "4 sizes and JPEG qualities": near_copies,
    "bursts of 6": partial(frames, count=6, drifts=False),
    "bursts of 6, in subfolders": partial(frames, count=6, drifts=False, separator="/"),
    "drifting clips of 12": partial(frames, count=12, drifts=True),
}


def memorized(data: ImageFolder) -> tuple[float, bool]:
    """A nearest-neighbour classifier's accuracy, and whether its interval holds chance."""
    train, test = data.dataset.train, data.test_split
    known, asked = (s.images().reshape(len(s), -1).astype(np.float32) for s in (train, test))
    known, asked = (x - x.mean(axis=1, keepdims=True) for x in (known, asked))
    nearest = (asked @ known.T / np.linalg.norm(known, axis=1)).argmax(axis=1)
    found = mean_score(train.labels[nearest] == test.labels, test, data.dataset.balanced_metric)
    return found.accuracy, found.interval[0] <= 1 / CLASSES <= found.interval[1]


def trained(data: ImageFolder, run: Path) -> tuple[float, bool]:
    """The same for what `hwnas train` reports of one small network."""
    keys = {"data": data, "run_dir": run, "cache_dir": None, "max_proposals": 1}
    keys |= {"space.depths": [3], "space.widths": [8], "space.kernels": [3], "space.bits": [8]}
    keys |= {"space.pools": ["max"], "executor": "Serial", "executor.threads": 1}
    with redirect_stdout(io.StringIO()):
        hwnas.fit("smoke", keys | {"proposer": "Random", "trainer.max_epochs": 1})
        winner = hwnas.train(run, {"data": data, "train.tolerance": 1}, top=1, epochs=EPOCHS)
    return winner.test_int8, winner.interval[0] <= 1 / CLASSES <= winner.interval[1]


def chance(_: argparse.Namespace) -> None:
    archive, rows = zipfile.ZipFile(data_file("images/trashnet.zip")), []
    names = [name for name in archive.namelist() if name.endswith(".jpg")]
    for number, (case, make) in enumerate(CASES.items()):
        results = []
        for seed in range(SEEDS):
            rng = np.random.default_rng([number, seed])
            with tempfile.TemporaryDirectory() as folder:
                for index, name in enumerate(rng.choice(names, OBJECTS, replace=False)):
                    photo = Image.open(archive.open(name)).convert("RGB").reduce(2)
                    for ending, frame in make(photo, rng):
                        path = Path(folder, f"photos/class{index % CLASSES}/object{index}{ending}")
                        path.parent.mkdir(parents=True, exist_ok=True)
                        frame.save(path, compress_level=0)
                read = partial(ImageFolder, f"{folder}/photos", READ_SIDE, split_seed=seed)
                data, run = read(), Path(folder, "run")
                results.append(
                    [memorized(read(grouping="none")), memorized(data), trained(data, run)]
                )
        totals = np.sum(results, axis=0)
        rows.append([case, *(f"{right / SEEDS:.0%}, {held:.0f}" for right, held in totals)])
    print(f"Mean accuracy, and in how many of {SEEDS} seeds the interval holds chance:")
    print_table(["data", "memorized, ungrouped", "memorized", "trained"], rows)


def audited(source: Source) -> tuple[Splits, list[str]]:
    """And its CPU and wall seconds."""
    clocks = time.process_time, time.perf_counter
    starts = [clock() for clock in clocks]
    splits = Splits(source, 0.2, 0, "auto", carve_test=True)
    return splits, [f"{clock() - start:.1f}" for clock, start in zip(clocks, starts, strict=True)]


def grouped(options: argparse.Namespace) -> None:
    sets = {
        name: Arrays(str(data_file(f"images/{name}.npz"))) for name in ("mnist", "cifar10_subset")
    }
    sets |= {"Digits": Digits(), "trashnet": ImageFolder(str(data_file("images/trashnet.zip")))}
    sets |= {folder.name: ImageFolder(str(folder)) for folder in options.folder}
    rows = []
    for name, data in sets.items():
        splits, seconds = audited(source := data.read())
        total = sum(map(len, source.given.values()))
        cases = [case for one in splits.findings if one.kind == "copies" for case in one.cases]
        count, largest = sum(map(len, cases)), max(map(len, cases), default=0)
        leaked = f"{splits.test.leaked.mean():.2%}"
        rows.append([name, total, count, f"{count / total:.2%}", largest, leaked, *seconds])
    header = ["data", "images", "grouped", "share", "largest set", "test leaked", "CPU s", "wall s"]
    print_table(header, rows)


def speed(_: argparse.Namespace) -> None:
    """On smooth random pictures. In each 20, three have a noisy twin: the next file and shifted by
    up to 2 pixels, some other file, and some other file that is also shifted."""
    rng, images, rows = np.random.default_rng(0), np.empty((200_000, 32, 32, 3), np.uint8), []
    blur = gaussian_filter(np.eye(32, dtype=np.float32), (2, 0), mode="wrap")
    plants = {"next frames": (0, 1, 2), "copies": (2, 10, 0), "shifted copies": (4, 14, 2)}
    for block in np.split(images, 200):
        fields = blur @ rng.standard_normal((len(block), 3, 32, 32), np.float32) @ blur.T
        block[:] = (128 + 300 * fields).clip(0, 255).transpose(0, 2, 3, 1)
        for first, twin, reach in plants.values():
            moved = np.roll(block[first::20], rng.integers(-reach, reach + 1, 2), (1, 2))
            block[twin::20] = (moved + rng.normal(0, 4, moved.shape)).clip(0, 255)
    for count in (25_000, 50_000, 100_000, 200_000):
        examples = Examples.of(images[:count], np.arange(count) // 20 % 10)
        splits, seconds = audited(Source(tuple("0123456789"), examples))
        groups = np.empty(count, np.int64)
        for part in (splits.dataset.train, splits.dataset.validation, splits.test):
            groups[part.indices] = part.groups
        found = [groups[first::20] == groups[twin::20] for first, twin, _ in plants.values()]
        false = count - np.sum(found) - len(np.unique(groups))
        rows.append([count, *seconds, *(f"{one.mean():.1%}" for one in found), false])
    found_titles = (f"{name} found" for name in plants)
    print_table(["pictures", "CPU s", "wall s", *found_titles, "false merges"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chance, grouped, speed)}
    parser = parser_for(__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument(
        "--folder", type=Path, action="append", default=[], help="More pictures for `grouped`."
    )
    options = parser.parse_args()
    if unknown := {*options.parts} - {*parts}:
        parser.error(f"there is no part {', '.join(unknown)}")
    for name in options.parts or parts:
        parts[name](options)
