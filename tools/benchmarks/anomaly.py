"""`hwnas build --task=Anomaly` against the usual detectors, on the same splits.

    tools/bench anomaly build|peers [--time 10m] [--sets SET...] [--seeds N...] [--work FOLDER]
    tools/bench anomaly promise RUN...
    tools/bench anomaly table

`build` is for the STM32F401, and scores the test split in the exported C. The `peers` run in
floats, with no limit of size, and learn from all normal training and validation examples. On
recordings they are k-means and an autoencoder, on spectral features with and without each channel's
mean. On pictures they are Gaussians on the features of whole pretrained networks.

`promise` calibrates on 200 random halves of a run's held-out normal scores, and counts the false
alarms in the other half.

WORK must hold ShawnHymel/tinyml-example-anomaly-detection as `fanrepo`, waico/SKAB as `skab`, and
zae-bayern/elpv-dataset as `elpv`. The fan's fault is a weight, which also tilts its sensor. Earlier
windows of the fan, and half of the valves' runs, were seen while the task was designed.

Each cell adds its result to results/anomaly.jsonl, unless that has it.
"""

import ctypes
import json
import subprocess
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from hwnas.architecture import TaskShape
from hwnas.architecture.graph import head_start
from hwnas.data import ImageFolder, SensorFolder
from hwnas.data.splitting.holding_out import joined
from hwnas.networks.pretrained import USUAL, Pretrained
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.search.budget import seconds_in
from hwnas.support.cores import cores
from hwnas.tasks import Anomaly, Sure
from hwnas.tasks.anomaly.threshold import baseline_of
from hwnas.tasks.interval import conformal_interval
from hwnas.training.probes import head_features

from .build import Build
from .common import RESULTS_FOLDER, parser_for, print_table, store_cell, stored_cells
from .pretrained import processor
from .testbeds.anomaly_sets import KEYS, prepared

RESULTS = RESULTS_FOLDER / "anomaly.jsonl"
BANDS, CLUSTERS, SPLITS = 8, 32, 200


def figures(scores, is_fault) -> dict:
    strict = np.quantile(scores[~is_fault], 0.99, method="inverted_cdf")
    return {"auc": roc_auc_score(is_fault, scores), "found": np.mean(scores[is_fault] > strict)}


def scores_in_c(export: Path, inputs) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        sources = [*map(str, (export / "c").glob("*.c"))]
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-o", f"{folder}/m.so", *sources], check=True
        )
        library = ctypes.CDLL(f"{folder}/m.so")
    library.model_input.restype = library.model_run.restype = ctypes.c_void_p
    library.model_anomaly_score.restype = ctypes.c_float
    arena, scores = (ctypes.c_longdouble * 65536)(), []
    for one in inputs:
        ctypes.memmove(library.model_input(arena), one.tobytes(), one.size)
        scores.append(library.model_anomaly_score(ctypes.c_void_p(library.model_run(arena))))
    return np.array(scores)


def built(build: Build) -> dict:
    took = build.finished()
    card = json.loads((build.out / "export/card.json").read_text())
    chosen = Deliverable.of(FinishedRun(build.out))
    splits, model = chosen.data.splits, chosen.model
    test = splits.on_device("test", splits.scored[0], model.input_shape)
    scores, is_fault = (
        scores_in_c(build.out / "export", model.input.quantized(test.images())),
        test.targets > 0,
    )
    alarms = scores > card["sure"]["threshold"]
    return figures(scores, is_fault) | {
        "took": took,
        "normal": int((~is_fault).sum()),
        "faults": int(is_fault.sum()),
        "promised": card["sure"]["error"],
        "false_alarms": alarms[~is_fault].mean(),
        "flagged": alarms[is_fault].mean(),
        "architecture": card["architecture"],
        "flash_kb": card["costs"]["flash_kb"],
        "verified": card["c"]["verified"],
    }


def signal_peers(folder: Path, name: str, seed: int) -> dict:
    """Both read each channel's log RMS, skew and kurtosis, and its log power in eight bands. Their
    second form also reads its mean, which spectral features usually drop."""
    reader = SensorFolder(str(folder), rate=200 if name == "fan" else None, split_seed=seed)
    splits = reader.labelled(Anomaly.labelling).splits
    parts = joined(splits.dataset.train, splits.dataset.validation), splits.scored[0]

    def features(examples, with_mean):
        x = examples.kind.samples(examples).astype(np.float64)
        varying = x - x.mean(1, keepdims=True)
        powers = abs(np.fft.rfft(varying * np.hanning(x.shape[1])[:, None], axis=1))[:, 1:] ** 2
        bands = [band.mean(1) for band in np.array_split(powers, BANDS, axis=1)]
        floor = (0.1 / np.array(examples.kind.gains)) ** 2
        columns = [np.log(power + floor) for power in (x.var(1), *bands)]
        columns += [
            np.nan_to_num(moment(varying, axis=1)) for moment in (stats.skew, stats.kurtosis)
        ]
        return np.hstack(columns + [x.mean(1)] * with_mean)

    found = {}
    for suffix, with_mean in (("", False), (" with means", True)):
        train, test = (features(part, with_mean) for part in parts)
        train, test = map(StandardScaler().fit(train).transform, (train, test))
        distances = KMeans(CLUSTERS, n_init=3, random_state=seed).fit(train).transform(test)
        coder = MLPRegressor(
            hidden_layer_sizes=(128, 128, 8, 128, 128),
            max_iter=200,
            early_stopping=True,
            random_state=seed,
        )
        errors = np.square(coder.fit(train, train).predict(test) - test).mean(1)
        for peer, scores in (("k-means", distances.min(1)), ("autoencoder", errors)):
            found[peer + suffix] = figures(scores, parts[1].targets > 0)
    return found


def picture_splits(folder: Path, seed: int):
    reader = ImageFolder(str(folder), max_side=160, split_seed=seed)
    return reader.labelled(Anomaly.labelling).splits


@cache
def pooled_features(folder: Path) -> dict:
    """For each whole source, a row for each picture by its name."""
    splits, found = picture_splits(folder, 0), {}
    for source in map(Pretrained, USUAL):
        network = source.network(source.architecture(TaskShape(splits.dataset.train.shape, 1)))
        end = head_start(network.graph)
        parts = splits.source.given.values()
        rows = np.vstack([head_features(network, [end], splits.dataset, one)[end] for one in parts])
        found[source.name] = dict(zip(splits.source.names, rows, strict=True))
    return found


def picture_peers(folder: Path, seed: int) -> dict:
    """A Gaussian with Ledoit and Wolf's covariance on pooled features at 160 pixels (Rippel et al.,
    2021)."""
    splits, found = picture_splits(folder, seed), {}
    dataset, test = splits.dataset, splits.scored[0]
    known = splits.names("train", dataset.train) + splits.names("validation", dataset.validation)
    for name, rows in pooled_features(folder).items():
        gaussian = LedoitWolf().fit([rows[file] for file in known])
        scores = gaussian.mahalanobis([rows[file] for file in splits.names("test", test)])
        found[f"Gaussian on {name}"] = figures(scores, test.targets > 0)
    return found


def print_promises(runs) -> None:
    """The halves are of groups. A rate is that of a random example of a random group."""
    rows, rng = [], np.random.default_rng(0)
    for run in runs:
        chosen = Deliverable.of(FinishedRun(run))
        splits, model = chosen.data.splits, chosen.model
        test = splits.on_device("test", splits.scored[0], model.input_shape)
        normal = chosen.examples, test.subset(test.targets == 0)
        scores = np.concatenate(
            [baseline_of(chosen.promise).scores(model.raw_logits(one)) for one in normal]
        )
        groups = np.r_[normal[0].group_numbers, -1 - normal[1].group_numbers]
        _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        for error in (0.1, 0.01):
            found = []
            for _ in range(SPLITS):
                is_used = rng.permutation(len(sizes))[groups] % 2 == 0
                limit = conformal_interval(scores[is_used], groups[is_used], Sure(error), 2)
                above, weights = scores > limit.margin, 1 / sizes[groups]
                rate = np.average(above[~is_used], weights=weights[~is_used])
                found.append([limit.error, rate, rate <= limit.error])
            rows.append(
                [run.name, len(sizes), f"{error:.0%}", *(f"{x:.1%}" for x in np.mean(found, 0))]
            )
    print_table(["Run", "Groups", "Wanted", "Promised", "False alarms", "Splits that hold"], rows)


def print_results(results: Path) -> None:
    cells = defaultdict(list)
    for one in stored_cells(results):
        cells[one["set"], one["arm"], one.get("cores", ""), one.get("time", "")].append(one)

    def each(own, key):
        return ", ".join(f"{100 * one[key]:.1f}" for one in own if key in one)

    keys = "auc", "found", "promised", "false_alarms", "flagged"
    rows = [[*key, *(each(own, name) for name in keys)] for key, own in sorted(cells.items())]
    titles = "AUC", "Found at 1%", "Promised", "False alarms", "Found at the threshold"
    print_table(["Set", "Arm", "Cores", "Time", *titles], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["build", "peers", "promise", "table"])
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*KEYS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--time", default="10m")
    parser.add_argument("--work", type=Path, default=Path("runs/anomaly"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    if options.action == "promise":
        print_promises(options.runs)
        return
    work, seconds = options.work.absolute(), seconds_in(options.time)
    is_build = options.action == "build"
    for seed in options.seeds if options.action != "table" else ():
        for name in options.sets:
            key = {"set": name, "seed": seed, "is_peer": not is_build}
            key |= {"time": seconds, "machine": processor(), "cores": cores()} if is_build else {}
            if any(key.items() <= one.items() for one in stored_cells(options.results)):
                continue
            folder = prepared(name, work)
            if is_build:
                keys = ["--task=Anomaly", f"--data.split_seed={seed}", *KEYS[name]]
                out = work / "builds" / f"anomaly-{name}-{seconds:g}-{seed}"
                found = {"hwnas": built(Build(folder, out, seconds, seed, keys, "stm32f401re"))}
            elif name == "cells":
                found = picture_peers(folder, seed)
            else:
                found = signal_peers(folder, name, seed)
            for arm, result in found.items():
                store_cell(options.results, key | {"arm": arm} | result)
    print_results(options.results)


if __name__ == "__main__":
    main()
