"""The small sets of photos that the benchmarks use, laid out as folders of pictures."""

import gzip
import shutil
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ..common import data_file

SMALL = ("trashnet", "ants", "cifar")
VARIED = ("trashnet", "cifar", "fashion", "dials")
FASHION = Path("/usr/share/datasets/fashion-mnist")
GARMENTS = "top trouser pullover dress coat sandal shirt sneaker bag boot"
OTHER_CLASSES = "baby bridge clock flatfish leopard oak_tree poppy seal sunflower tulip"


def prepared(name: str, root: Path) -> Path:
    """`root/name`, with `train` and `test`. The ants and bees are read from `root/hymenoptera`."""
    if not (folder := root / name).exists():
        unfinished = root / f"{name}.partial"
        shutil.rmtree(unfinished, ignore_errors=True)
        _BUILDERS[name](unfinished)
        unfinished.rename(folder)
    return folder


def _arrays(name: str):
    return np.load(data_file(f"images/{name}.npz"))


def _save(folder: Path, images: np.ndarray, labels: np.ndarray, names: list[str]) -> None:
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(folder / names[label] / f"{number}.png")


def _trashnet(folder: Path) -> None:
    zipfile.ZipFile(data_file("images/trashnet.zip")).extractall(folder)


def _hundred_labels(folder: Path) -> None:
    """TrashNet with 100 of its training photos. The others lie beside it, without their labels."""
    _trashnet(folder)
    (rest := folder.parent / "trashnet_unlabelled").mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    classes = [sorted(path.iterdir()) for path in sorted((folder / "train").iterdir())]
    shares = np.cumsum([0, *map(len, classes)]) / sum(map(len, classes))
    moved = [
        files[i]
        for files, kept in zip(classes, np.diff(np.round(100 * shares)).astype(int), strict=True)
        for i in rng.permutation(len(files))[kept:]
    ]
    for number, position in enumerate(rng.permutation(len(moved))):
        moved[position].rename(rest / f"{number}.jpg")


def _ants(folder: Path) -> None:
    """Its `val` is the test split here, so that nothing is chosen on it."""
    shutil.copytree(folder.parent / "hymenoptera", folder)
    (folder / "val").rename(folder / "test")


def _other(folder: Path) -> None:
    """Ten classes of CIFAR-100, which is read from `cifar100`. It is for learning priors."""
    for name in OTHER_CLASSES.split():
        files = sorted((folder.parent / "cifar100" / "train" / name).iterdir())
        for split, part in (("train", files[:100]), ("test", files[100:400])):
            (folder / split / name).mkdir(parents=True)
            for file in part:
                shutil.copy(file, folder / split / name)


def _hundred_a_class(data, folder: Path) -> None:
    labels, names = data["y_train"], data["class_names"].tolist()
    first = np.concatenate([np.flatnonzero(labels == label)[:100] for label in range(len(names))])
    _save(folder / "train", data["x_train"][first], labels[first], names)
    _save(folder / "test", data["x_test"][:2000], data["y_test"][:2000], names)


def _fashion(folder: Path) -> None:
    """Fashion-MNIST, from Debian's package dataset-fashion-mnist."""
    data = {"class_names": np.array(GARMENTS.split())}
    for split, stem in (("train", "train"), ("test", "t10k")):
        images, labels = (
            np.frombuffer(gzip.decompress((FASHION / f"{stem}-{part}-ubyte.gz").read_bytes()), "u1")
            for part in ("images-idx3", "labels-idx1")
        )
        data |= {f"x_{split}": images[16:].reshape(-1, 28, 28), f"y_{split}": labels[8:]}
    _hundred_a_class(data, folder)


def _tiles(folder: Path) -> None:
    """Defects of magnetic tiles, from `magnetic_tiles`, at up to 200 photos a class. Photos of one
    size may be exposures of one tile, so they stay together. Two sizes in five are for the test."""
    for source in sorted((folder.parent / "magnetic_tiles").glob("MT_*")):
        by_size = defaultdict(list)
        for file in sorted(source.glob("Imgs/*.jpg")):
            by_size[Image.open(file).size].append(file)
        sizes, count = np.random.default_rng(0).permutation(sorted(by_size)), 0
        for number, size in enumerate(sizes):
            place = folder / ("test" if number % 5 in (1, 3) else "train") / source.name[3:].lower()
            place.mkdir(parents=True, exist_ok=True)
            for file in by_size[tuple(size)][: max(0, 200 - count)]:
                Image.open(file).resize((192, 192)).save(place / f"{count}.jpg", quality=95)
                count += 1


def _dials(folder: Path) -> None:
    """Needles of water meters, from `data_raw_all`. The class is the digit that one has passed."""
    files = np.random.default_rng(0).permutation(
        sorted((folder.parent / "data_raw_all").glob("*.jpg"))
    )
    for number, file in enumerate(files[900:1800]):
        place = folder / ("train" if number < 200 else "test") / file.name[0]
        place.mkdir(parents=True, exist_ok=True)
        Image.open(file).resize((96, 96)).save(place / f"{number}.jpg", quality=95)


def _twenty_a_class(name: str, folder: Path) -> None:
    whole = prepared(name, folder.parent)
    shutil.copytree(whole / "test", folder / "test")
    for source in sorted((whole / "train").iterdir()):
        (place := folder / "train" / source.name).mkdir(parents=True)
        for file in np.random.default_rng(0).permutation(sorted(source.iterdir()))[:20]:
            shutil.copy(file, place)


_BUILDERS = {
    "trashnet": _trashnet,
    "trashnet100": _hundred_labels,
    "ants": _ants,
    "other": _other,
    "cifar": lambda folder: _hundred_a_class(_arrays("cifar10_subset"), folder),
    "fashion": _fashion,
    "tiles": _tiles,
    "dials": _dials,
    **{f"{name}20": partial(_twenty_a_class, name) for name in (*VARIED, "tiles")},
}
SETS = tuple(_BUILDERS)
