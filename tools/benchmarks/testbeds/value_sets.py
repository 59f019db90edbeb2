"""Public data with values, laid out as a user would save it. Each has a fixed test split."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

DIAL_PERIOD, DIALS_TESTED = 10, 0.2
WRIST_RATE, WRISTS_TESTED = 125, ("03", "06", "11")
LONGEST_LIFE = 125  # cycles. The usual cap, since a new engine shows no wear
ENGINE_SENSORS = (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)  # the others are constant


def prepared(name: str, work: Path) -> Path:
    if not (folder := work / name).exists():
        (draft := folder.with_suffix(".draft")).mkdir(exist_ok=True)
        for split in ("train", "test"):
            (draft / split).mkdir(exist_ok=True)
        {"needles": _needles, "needle_classes": _needle_classes, "wrists": _wrists,
         "engines": _engines}[name](draft)  # fmt: skip
        draft.rename(folder)
    return folder


def dial_value(file: str | Path) -> float:
    return float(Path(file).name[:3])


def disguised(file: str | Path) -> str:
    """A name without the value, whose first digit would pass for a subject beside classes."""
    return f"{hashlib.sha256(Path(file).name.encode()).hexdigest()[:16]}.jpg"


def _needles(folder: Path) -> None:
    """The photos under their own names, which begin with the value."""
    files = np.random.default_rng(0).permutation(sorted(folder.parent.glob("data_raw_all/*.jpg")))
    for number, file in enumerate(files):
        shutil.copy(file, folder / ("test" if number < DIALS_TESTED * len(files) else "train"))


def _needle_classes(folder: Path) -> None:
    """The same, with a class for each tenth."""
    for file in prepared("needles", folder.parent).glob("*/*.jpg"):
        (home := folder / file.parent.name / f"at{file.name[:3:2]}").mkdir(exist_ok=True)
        shutil.copy(file, home / disguised(file))


def _wrists(folder: Path) -> None:
    """TROIKA without its ECG. The reference is of 8 seconds around each second row here."""
    for file in sorted(folder.parent.glob("troika_mat/DATA_*.mat")):
        signals = loadmat(file)["sig"][1:].T
        rates = loadmat(file.with_name(file.name.replace("DATA", "REF")))["BPM0"][:, 0]
        table = pd.DataFrame(signals, columns=["ppg1", "ppg2", "acc_x", "acc_y", "acc_z"])
        table.insert(0, "time", np.arange(len(table)) / WRIST_RATE)
        table["value (bpm)"] = np.interp(table["time"], 4 + 2 * np.arange(len(rates)), rates)
        _, person, kind = file.stem.split("_")
        split = "test" if person in WRISTS_TESTED else "train"
        table.round(4).to_csv(folder / split / f"subject{person}_{kind}.csv", index=False)


def _engines(folder: Path) -> None:
    """FD001, with a row for each cycle. The value is the remaining life."""
    origin = folder.parent / "CMAPSSData"
    for split in ("train", "test"):
        rows = np.loadtxt(origin / f"{split}_FD001.txt")
        rests = np.loadtxt(origin / "RUL_FD001.txt") * (split == "test")
        for engine, rest in enumerate(rests, 1):
            own = rows[rows[:, 0] == engine]
            table = pd.DataFrame({"time_s": own[:, 1]})
            for sensor in ENGINE_SENSORS:
                table[f"ch{sensor}"] = own[:, 4 + sensor]
            table["value (cycles)"] = np.minimum(own[-1, 1] - own[:, 1] + rest, LONGEST_LIFE)
            table.to_csv(folder / split / f"{engine + 100 * (split == 'test')}.csv", index=False)
