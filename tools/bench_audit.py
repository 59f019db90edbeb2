"""The audit of a data set: its intervals on chance labels, what it groups, and how long it takes.

python tools/bench_audit.py [chance] [grouped] [speed]
"""

import argparse
import io
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from common import data_file, print_table
from PIL import Image
from scipy.ndimage import gaussian_filter

from hwnas.data import Arrays, Digits, ImageFolder
from hwnas.data.dataset import Examples
from hwnas.data.scoring import score
from hwnas.data.splits import Source, Splits

CLASSES, OBJECTS, SEEDS, SIDE = 3, 60, 20, 48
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
    found = score(train.labels[nearest], test, data.dataset.balanced_metric)
    return found.accuracy, found.interval[0] <= 1 / CLASSES <= found.interval[1]


def chance() -> None:
    archive, rows = zipfile.ZipFile(data_file("images/trashnet.zip")), []
    names = [name for name in archive.namelist() if name.endswith(".jpg")]
    for number, (case, make) in enumerate(CASES.items()):
        results = []
        for seed in range(SEEDS):
            rng, folder = np.random.default_rng([number, seed]), Path(tempfile.mkdtemp())
            for index, name in enumerate(rng.choice(names, OBJECTS, replace=False)):
                photo = Image.open(archive.open(name)).convert("RGB").reduce(2)
                for ending, frame in make(photo, rng):
                    path = folder / f"class{index % CLASSES}/object{index}{ending}"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    frame.save(path, compress_level=0)
            read = partial(ImageFolder, str(folder), SIDE, split_seed=seed)
            results.append([*memorized(read(grouping="none")), *memorized(read())])
            shutil.rmtree(folder)
        before, held_before, after, held = np.sum(results, axis=0)
        rows.append([case, f"{before / SEEDS:.0%}", int(held_before)])
        rows[-1] += [f"{after / SEEDS:.0%}", int(held)]
    holds = f"holds chance, of {SEEDS}"
    print_table(["data", "accuracy by picture", holds, "accuracy by group", holds], rows)


def audited(source: Source) -> tuple[Splits, float]:
    start = time.process_time()
    return Splits(source, 0.2, 0, "auto", carve_test=True), time.process_time() - start


def grouped() -> None:
    sets = {
        name: Arrays(str(data_file(f"images/{name}.npz"))) for name in ("mnist", "cifar10_subset")
    }
    sets |= {"Digits": Digits(), "trashnet": ImageFolder(str(data_file("images/trashnet.zip")))}
    rows = []
    for name, data in sets.items():
        splits, seconds = audited(source := data.read())
        total = sum(map(len, source.given.values()))
        cases = [case for one in splits.findings if one.kind == "copies" for case in one.cases]
        count, largest = sum(map(len, cases)), max(map(len, cases), default=0)
        rows.append([name, total, count, f"{count / total:.2%}", largest, f"{seconds:.1f}"])
    print_table(["data", "images", "grouped", "share", "largest set", "CPU seconds"], rows)


def speed() -> None:
    """On smooth random pictures. Every tenth is the one before it, shifted and with noise."""
    rng, images, rows = np.random.default_rng(0), np.empty((200_000, 32, 32, 3), np.uint8), []
    blur = gaussian_filter(np.eye(32, dtype=np.float32), (2, 0), mode="wrap")
    for block in np.split(images, 200):
        fields = blur @ rng.standard_normal((len(block), 3, 32, 32), np.float32) @ blur.T
        block[:] = (128 + 300 * fields).clip(0, 255).transpose(0, 2, 3, 1)
        moved = np.roll(block[::10], rng.integers(-2, 3, 2), (1, 2))
        block[1::10] = (moved + rng.normal(0, 4, moved.shape)).clip(0, 255)
    for count in (25_000, 50_000, 100_000, 200_000):
        examples = Examples.of(images[:count], np.arange(count) // 10 % 10)
        splits, seconds = audited(Source(tuple("0123456789"), examples))
        groups = np.empty(count, np.int64)
        for part in (splits.dataset.train, splits.dataset.validation, splits.test):
            groups[part.indices] = part.groups
        found = np.count_nonzero(groups[::10] == groups[1::10])
        false = count - found - len(np.unique(groups))
        rows.append([count, f"{seconds:.1f}", f"{10 * found / count:.1%}", false])
    print_table(["pictures", "CPU seconds", "planted pairs found", "false merges"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chance, grouped, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    for name in parser.parse_args().parts or parts:
        parts[name]()
