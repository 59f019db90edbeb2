"""Sounds and sensors through `hwnas build`, beside their references.

    tools/bench signals run CELL... --work WORK [--time 20m]
    tools/bench signals table

    words         the 4,890 test clips of Speech Commands v0.02 in 12 classes, split by speaker and
                  held to 1.5M MACs. Their validation split helped to rank the shapes for sounds
    dscnn         MLPerf Tiny's DS-CNN on those clips, with the same front end, recipe and time
    digits-NAME   the spoken digits, with that speaker left out for the test
    motion        MotionSense, with 18 people to learn from and six others to test
    forest        a random forest of 300 trees, on those windows' statistics and coarse spectra
    gestures      the Edge Impulse export, with no key

Each build is for the nRF52840, and is scored from raw samples through its C. The table's conditions
change the test clips' loudness, noise or timing. Its intervals count each person once.

A cell adds its result to results/signals.jsonl, unless that has it. WORK/words must hold the Speech
Commands test clips, a folder for each class.
"""

import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import soundfile
from sklearn.ensemble import RandomForestClassifier

from hwnas import Run, predict
from hwnas.architecture import Architecture, Block, TaskShape
from hwnas.data import SensorFolder
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.assessment import Assessment
from hwnas.search.budget import seconds_in
from hwnas.spaces import Knob, NetworkSpace
from hwnas.support.cores import cores

from .build import built
from .common import RESULTS_FOLDER, data_file, parser_for, print_table, store_cell, stored_cells

RESULTS = RESULTS_FOLDER / "signals.jsonl"
SPEAKER, NAME = "([0-9a-f]{8})_nohash", "_([a-z]+)_"
HALF_OF_DSCNN = "--limits.macs_count=1.5e6"


class DsCnn(NetworkSpace):
    """MLPerf Tiny's keyword network. Its 10 cepstral coefficients are a linear map of 40 bands, so
    here the first layer reads the bands, and gives the same 5 by 25 map."""

    knobs = (Knob("only", (0,)),)

    def next_knob(self, prefix):
        return None if prefix else self.knobs[0]

    def ladders(self):
        yield [{"only": 0}]

    def architecture(self, knobs, task):
        stem = Block("plain", 64, 10, 2, kernel_height=8, stride_height=8)
        return Architecture((stem, *[Block("separable", 64)] * 4), TaskShape(*task))


def without_speaker(name: str, work: Path) -> Path:
    shutil.rmtree(folder := work / "digits_by_speaker", ignore_errors=True)
    with zipfile.ZipFile(data_file("sounds/spoken_digits.zip")) as archive:
        for file in archive.namelist():
            if speaker := re.search(NAME, file):
                archive.extract(file, folder / ("test" if speaker[1] == name else "train"))
    return folder


def forest() -> dict:
    """On the same windows: each channel's and each vector's statistics, and a coarse spectrum."""
    data = SensorFolder(str(data_file("sensors/motionsense.zip")))

    def summarized(split) -> np.ndarray:
        windows = split.kind.samples(split)
        lengths = np.linalg.norm(windows.reshape(*windows.shape[:2], -1, 3), axis=3)
        windows = np.concatenate([windows, lengths], axis=2)
        bands = np.array_split(abs(np.fft.rfft(windows, axis=1))[:, 1:], 6, axis=1)
        quantiles = np.quantile(windows, [0, 0.25, 0.5, 0.75, 1], axis=1)
        return np.hstack([windows.mean(1), windows.std(1), *quantiles, *(b.mean(1) for b in bands)])

    train, test = data.splits.source.train, data.test_split
    model = RandomForestClassifier(300, random_state=0).fit(summarized(train), train.labels)
    return {"accuracy_int8": round(model.score(summarized(test), test.labels), 4)}


def false_alarms(run: Run, file: Path) -> dict:
    """In the test split's quiet clips, one after the other."""
    test = FinishedRun(run, None, ()).read_data(run.trials[0].architecture).test_split
    quiet = test.kind.samples(test.subset(np.isin(test.labels, test.kind.quiet)))
    rate = run.card["input"]["front_end"]["rate"]
    soundfile.write(file, quiet.ravel(), rate)
    heard = sum(one.seconds is not None for one in predict(run, file))
    return {
        "events": run.card["sure"]["events"],
        "alarms": heard,
        "hours": quiet.size / rate / 3600,
    }


def run_cell(name: str, seconds: float, work: Path) -> dict:
    if name == "forest":
        return forest()
    if name.startswith("digits-"):
        data, keys = without_speaker(name.removeprefix("digits-"), work), []
    else:
        words = work / "words", f"--data.group={SPEAKER}"
        data, *keys = {
            "motion": (data_file("sensors/motionsense.zip"),),
            "gestures": (data_file("sensors/gestures_edge_impulse.zip"),),
            "words": (*words, HALF_OF_DSCNN),
            "dscnn": (*words, "--space=benchmarks.signals.DsCnn"),
        }[name]
    result = built(data, out := work / "builds" / name, seconds, 0, *keys)
    run = Run(out)
    result |= {key: run.card["c"][key] for key in ("instructions", "load_instructions")}
    result |= false_alarms(run, out.with_suffix(".wav")) if name in ("words", "dscnn") else {}
    conditions = Assessment.read(out, run.winner).details["conditions"]
    return result | {"interval": run.card["interval"], "conditions": conditions}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("cells", nargs="*")
    parser.add_argument("--time", default="20m")
    parser.add_argument("--work", type=Path, default=Path("runs/signals"))
    options = parser.parse_args()
    for name in options.cells:
        cell = {"cell": name, "time": seconds_in(options.time), "cores": cores()}
        if not any(cell.items() <= other.items() for other in stored_cells(RESULTS)):
            result = run_cell(name, cell["time"], options.work.absolute())
            store_cell(RESULTS, cell | result)
    keys = (
        "cell",
        "time",
        "cores",
        "took",
        "accuracy_int8",
        "interval",
        "instructions",
        "conditions",
    )
    print_table(keys, [[cell.get(key, "") for key in keys] for cell in stored_cells(RESULTS)])


if __name__ == "__main__":
    main()
