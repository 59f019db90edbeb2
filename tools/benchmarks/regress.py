"""`Regress` against 100 classes on dials, and against gradient boosting on recordings.

    tools/bench regress run SET... [--time 3m] [--seeds N...]
    tools/bench regress peers
    tools/bench regress table

    needles          1,838 photos of water meters, from jomjol/neural-network-analog-needle-readout.
                     The 290 test photos with no near-copy in training are scored
    needle_classes   the same as 100 classes
    wrists           TROIKA (Zhang, Pi and Liu) without its ECG, in windows of 8 s at 25 Hz. Three
                     people are tested
    engines          NASA's FD001. It has not been built, and on its validation split a small
                     network lost to boosting

Each build is for the STM32F401, and its errors come from its C library. Its interval is calibrated
on 200 random halves of the test groups, for 10% of misses at 90% confidence. `peers` fits gradient
boosting to each channel's moments, quantiles, trend and spectrum, and tunes it on validation.

Each cell adds its result to results/regress.jsonl, unless that has it. It uses every core that it
is given, so run it on a quiet machine or under taskset. WORK must hold the folders `data_raw_all`,
`troika_mat` (TROIKA's training_data) and `CMAPSSData`.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

from hwnas import Run
from hwnas.backends.c.toolchain import built, host_compiler
from hwnas.data import Examples, ImageFolder, SensorFolder
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.search.budget import seconds_in
from hwnas.support.cores import cores
from hwnas.tasks import Sure
from hwnas.tasks.interval import conformal_interval
from hwnas.tasks.regress.bins import Bins

from .build import Build
from .common import RESULTS_FOLDER, parser_for, print_table, store_cell, stored_cells
from .pretrained import processor
from .testbeds.value_sets import DIAL_PERIOD, disguised, prepared

RESULTS = RESULTS_FOLDER / "regress.jsonl"
KEYS = {
    "needles": {}, "needle_classes": {}, "engines": {},
    "wrists": {"rate": 25, "window_ms": 8000},  # the reference is of 8 seconds
}  # fmt: skip
SPLITS, BANDS = 200, 24
BOOSTING = [
    {"loss": loss, "max_leaf_nodes": leaves, "max_iter": 200, "max_features": 0.3}
    for loss in ("absolute_error", "squared_error")
    for leaves in (7, 31)
]


def through_c(out: Path) -> tuple[np.ndarray, Examples, list[str]]:
    """The answers of a run's C library to its test examples, those, and their names."""
    chosen = Deliverable.of(run := FinishedRun(out))
    model, splits = chosen.model, chosen.data.splits
    test = splits.on_device("test", splits.test, model.input_shape)
    inputs = test.kind.samples(test) if model.front_end else model.input.quantized(test.images())
    files = {path.name: path.read_bytes() for path in (out / "export/c").glob("*.[ch]")}
    with built(files) as build:
        outputs = build.on_host(inputs, [*host_compiler(), "-O2"]).astype(np.int64)
    rows = (run.task.answer("", model, row, chosen.promise)[0] for row in outputs)
    values = [int(row.label[2:]) / 10 if run.task.has_classes else row.value for row in rows]
    return np.array(values), test, splits.names("test", test)


def summary(errors: np.ndarray) -> dict:
    figures = {"mean": errors.mean(), "p95": np.quantile(errors, 0.95), "worst": errors.max()}
    return {name: round(float(value), 4) for name, value in figures.items()}


def promise_kept(errors: np.ndarray, groups: np.ndarray) -> dict:
    """Calibrates on a random half of the groups, many times. The promise is about all of them,
    with an equal weight for each. The other half alone is a noisier judge."""
    rng, (numbers, members) = np.random.default_rng(0), np.unique(groups, return_inverse=True)
    rows = []
    for _ in range(SPLITS):
        is_used = rng.permutation(len(numbers)) < len(numbers) // 2
        found = conformal_interval(errors[is_used[members]], groups[is_used[members]], Sure())
        missed = np.bincount(members, errors > found.margin) / np.bincount(members)
        rest = missed[~is_used].mean()
        rows.append([found.error, rest, missed.mean() <= found.error, rest <= found.error])
    names = "promised", "missed", "kept", "kept_on_other_half"
    return dict(zip(names, np.mean(rows, 0).round(3).tolist(), strict=True))


def measured(name: str, work: Path, seconds: float, seed: int) -> dict:
    out = work / "builds" / f"{name}-{seconds:g}-{seed}"
    keys = [f"--data.{key}={value}" for key, value in KEYS[name].items()]
    took = Build(prepared(name, work), out, seconds, seed, keys, "stm32f401re").finished()
    answers, test, names = through_c(out)
    groups, card = test.group_numbers, Run(out).card
    if name in ("wrists", "engines"):
        errors = abs(answers - test.targets[:, 0])
    else:  # both arms are scored on the photos that have no near-copy in training
        splits = ImageFolder(str(prepared("needles", work))).splits
        clean = splits.scored[0]
        answer_to = {Path(file).name: answer for file, answer in zip(names, answers, strict=True)}
        names, groups = splits.names("test", clean), clean.group_numbers
        own = [Path(file).name if name == "needles" else disguised(file) for file in names]
        answers = [answer_to[file] for file in own]
        errors = abs(Bins(0, DIAL_PERIOD, True).differences(answers, clean.targets[:, 0]))
    margin = card["sure"]["margin"] if name != "needle_classes" else np.nan
    return {
        "took": took, "examples": len(errors), **summary(errors), **promise_kept(errors, groups),
        "architecture": card["architecture"], "verified": card["c"]["verified"],
        **({"margin": margin, "covered": np.mean(errors <= margin)} if margin >= 0 else {}),
    }  # fmt: skip


def statistics(split: Examples) -> np.ndarray:
    """Each channel's moments, quantiles, trend and spectrum, with its strongest frequency."""
    windows = split.kind.samples(split).astype(np.float64).transpose(0, 2, 1)
    length, centred = windows.shape[2], windows - windows.mean(2, keepdims=True)
    times = np.linspace(-1, 1, length)
    powers = abs(np.fft.rfft(centred * np.hanning(length), 4 * length)) ** 2 + 1e-12
    shares = powers / powers.sum(2, keepdims=True)
    edges = np.unique(np.geomspace(4, powers.shape[2] - 1, BANDS).astype(int))
    each = [
        windows.mean(2), windows.std(2), stats.moment(centred, 3, 2), stats.moment(centred, 4, 2),
        *np.quantile(windows, [0, 0.25, 0.5, 0.75, 1], 2), centred @ times, centred @ times**2,
        *(part.mean(2) for part in np.array_split(windows, 3, 2)), abs(np.diff(windows)).mean(2),
        (np.diff(np.sign(centred)) != 0).mean(2), powers.argmax(2), shares.max(2),
        shares @ np.arange(shares.shape[2]), *np.moveaxis(np.add.reduceat(shares, edges, 2), 2, 0),
    ]  # fmt: skip
    return np.concatenate(each, 1)


def boosted(name: str, work: Path, seed: int) -> dict:
    """Tuned on validation, and then fitted to that too."""
    data = SensorFolder(str(prepared(name, work)), split_seed=seed, **KEYS[name])
    splits = data.dataset.train, data.dataset.validation, data.test_split
    (x, y), (x_val, y_val), (x_test, y_test) = ((statistics(s), s.targets[:, 0]) for s in splits)

    def fitted(keys: dict, x: np.ndarray, y: np.ndarray) -> HistGradientBoostingRegressor:
        trees = HistGradientBoostingRegressor(**keys, early_stopping=False, random_state=seed)
        return trees.fit(x[::2], y[::2])  # neighbours overlap by nine tenths

    best = min(BOOSTING, key=lambda keys: abs(fitted(keys, x, y).predict(x_val) - y_val).mean())
    answers = fitted(best, np.r_[x, x_val], np.r_[y, y_val]).predict(x_test)
    return {"examples": len(y_test), **summary(abs(answers - y_test)), "chosen": best}


def print_results(results: Path) -> None:
    cells = defaultdict(list)
    for one in stored_cells(results):
        cells[one["set"], one["arm"], one.get("cores", ""), one.get("time", "")].append(one)
    names = "mean", "p95", "worst", "promised", "missed", "kept", "kept_on_other_half"
    rows = [
        [*key, *(", ".join(f"{one[n]:.3g}" for one in own if n in one) for n in names)]
        for key, own in sorted(cells.items())
    ]
    print_table(["Set", "Arm", "Cores", "Time", *names], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "peers", "table"])
    parser.add_argument("sets", nargs="*", choices=[*KEYS, []])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--time", default="3m")
    parser.add_argument("--work", type=Path, default=Path("runs/values"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    work, seconds, is_build = (
        options.work.absolute(),
        seconds_in(options.time),
        options.action == "run",
    )
    for seed in options.seeds if options.action != "table" else ():
        for name in options.sets or ["wrists", "engines"]:
            key = {"arm": "build" if is_build else "boosting", "set": name, "seed": seed}
            key |= {"time": seconds, "machine": processor(), "cores": cores()} if is_build else {}
            if not any(key.items() <= one.items() for one in stored_cells(options.results)):
                found = (
                    measured(name, work, seconds, seed) if is_build else boosted(name, work, seed)
                )
                store_cell(options.results, key | found)
    print_results(options.results)


if __name__ == "__main__":
    main()
