"""Regression: its head, its period, its interval, its C, and one run from files to answers."""

import csv
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import hwnas
from hwnas import HwnasError
from hwnas.backends.c.toolchain import built
from hwnas.backends.firmware import macros
from hwnas.data import Examples, SensorFolder
from hwnas.data.dataset import Dataset
from hwnas.tasks import Regress, Sure
from hwnas.tasks.interval import conformal_interval
from hwnas.tasks.regress.bins import COUNT, Bins, weights_of
from hwnas.testing import check_task
from hwnas.training.drift import DriftTrial
from tests.backends.firmware import SANITIZED, emulated, needs
from tests.helpers import assert_agrees
from tests.signals.recordings import motion, save_log
from tests.tasks.gauges import dials, lamps

KEYS = {"train.epochs": 12, "cache_dir": None, "limits.macs_count": 1e5, "pretrained": None}


def dataset_of(values, pictures=None, title="value"):
    values = np.asarray(values, np.float32)
    pictures = np.zeros((len(values), 2, 2), np.uint8) if pictures is None else pictures
    examples = Examples.of(pictures[..., None], 0 * values, values[:, None])
    return Dataset(*examples.divide(len(values) * 3 // 4, 0, "")[:2], (title,))


@pytest.mark.parametrize("bins", [Bins(-3e-9, 5e-9, False), Bins(1e9, 2e9, False), Bins(-180, 180, True)])  # fmt: skip
def test_the_head_gives_back_what_it_was_taught(bins):
    values = np.linspace(bins.low, bins.high, 501, dtype=np.float32)
    logits = (0.95 * bins.shares(torch.from_numpy(values[:, None])) + 0.05 / COUNT).log().numpy()
    assert abs(bins.differences(bins.values(logits), values)).max() < 0.0005 * (
        bins.high - bins.low
    )


def test_it_takes_one_side_where_it_wavers_and_stays_in_its_range():
    bins = Bins(0, 10, False)
    ends = bins.shares(torch.tensor([[0.2], [9.8], [-50.0], [1e6]])).numpy() + 1e-9
    answers = bins.values(np.log([0.7 * ends[0] + 0.3 * ends[1], ends[2], ends[3]]))
    assert answers == pytest.approx([0.2, 0, 10], abs=0.02)
    assert Bins(0, 10, True).differences([9.9, 0.1, 4], [0.1, 9.9, 3]) == pytest.approx(
        [-0.2, 0.2, 1]
    )


def test_a_period_is_found_only_where_the_ends_meet():
    values = np.random.default_rng(0).uniform(0, 10, 300)
    shown = {10: dials(values), 0: dials(values, period=13)}
    for period, pictures in [*shown.items(), (0, lamps(values / 10)), (0, dials(abs(values - 5))), (0, dials(0 * values))]:  # fmt: skip
        assert Regress().fitted(dataset_of(values, pictures)).period == period
    assert Regress(period=0).fitted(dataset_of(values, shown[10])).period == 0


def test_fitting_finds_the_range_and_the_unit_and_keeps_them():
    task = Regress().fitted(
        data := dataset_of([*range(20, 61)] * 4 + [-999] * 3, title="value (kg)")
    )
    assert (task.low, task.high, task.unit) == (20, 60, "kg")
    assert task.error_scale == pytest.approx(20, rel=0.15)
    assert task.fitted(data) is task and task.fitted(dataset_of(range(30, 40))) is task
    assert task.fitted(dataset_of([*range(90)] * 9)).high == 89


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        ({}, [3] * 9, "Every training value is 3"), ({}, 1e7 + np.arange(9), "differ too little"),
        ({"period": 1}, range(9), "values run from"), ({"unit": "g"}, range(9), "None is converted"),
        ({"period": -1}, (), "0 or more"), ({"low": 3, "high": 1}, (), "in that order"),
        ({"period": 9, "high": 5}, (), "Leave it out"), ({"unit": "a\nb"}, (), "printable"),
    ],
)  # fmt: skip
def test_what_cannot_be_learned_is_refused(keys, values, message):
    with pytest.raises(HwnasError, match=message):
        Regress(**keys).fitted(dataset_of(values, title="value (kg)"))


def test_the_margin_is_the_order_statistic_of_a_tolerance_limit():
    errors = np.arange(1.0, 101)
    found = conformal_interval(errors, np.arange(100), Sure(0.1, 0.9))
    allowed = max(k for k in range(100) if stats.binom.cdf(k, 100, 0.1) <= 0.1)
    assert (found.margin, found.error, found.needed) == (100 - allowed, 0.1, 22)
    few = conformal_interval(errors, np.arange(100) % 5, Sure(0.1, 0.9))
    assert (few.examples, few.error) == (5, 0.37)  # 1 - 0.1 ** (1 / 5), rounded up
    assert "at least 63%" in (text := few.text("kg", True, True)) and "takes 22" in text
    assert few.text("kg", False, True).startswith("No guarantee")


@pytest.mark.parametrize(("groups", "size"), [(150, 1), (40, 25), (6, 25)])
def test_the_promise_holds_over_200_draws_of_grouped_errors(groups, size):
    rng, broken = np.random.default_rng(0), 0
    for _ in range(200):  # a group's errors are alike, and all together are lognormal
        logs = 0.96 * rng.normal(size=(groups, 1)) + 0.28 * rng.normal(size=(groups, size))
        found = conformal_interval(np.exp(logs).ravel(), np.arange(groups).repeat(size), Sure())
        broken += stats.norm.sf(np.log(found.margin)) > found.error
    assert broken <= 26  # the 90th percentile of 200 draws at the allowed 10%


@needs("gcc")
@pytest.mark.parametrize(("task", "scale"), [(Regress("*/ °C", 0, -0.3, 1e5, 1), 0.11), (Regress("", 360, -180, 180, 1), 0.013)])  # fmt: skip
def test_the_c_and_the_script_give_the_very_same_values(task, scale, capsys):
    rng = np.random.default_rng(0)
    peaks = 127 - (np.arange(COUNT) - rng.uniform(-1, COUNT, (200, 1))) ** 2 / scale
    outputs = np.r_[
        peaks.clip(-128), rng.integers(-128, 128, (200, COUNT)), [[-128] * COUNT]
    ].astype(int)
    weights = np.trim_zeros(weights_of(scale * np.arange(256))).tolist()
    promise = {"weights": weights, "margin": 0.5, "decimals": 2, "promise": f"In {task.unit}"}
    wanted = np.float32([task.answer("", None, row, promise)[0].value for row in outputs])
    own = macros({"task": task.contract(), "sure": promise, "input": {"kind": "values"}}, "model")[
        "task"
    ]
    header = (
        f"#include <stdint.h>\n{own.defines()}\n#define MODEL_CLASSES 4\n#define MODEL_ARENA_BYTES 32\n"
        f"#define MODEL_INPUT_BYTES {COUNT}\nint8_t *model_input(void *a);\n"
        "const int8_t *model_run(void *a);\nint model_self_test(void *a);\n"
    )
    source = (
        f'#include "model.h"\nstatic {own.answer_signature("int8_t")} {{\n{own.answer_body()}\n}}\n'
        "int8_t *model_input(void *a) { return a; }\nint model_self_test(void *a) { return !a; }\n"
        "const int8_t *model_run(void *a) { *(float *)a = model_value(a); return a; }\n"
    )
    with built({"model.h": header.encode(), "model.c": source.encode()}) as build:
        found = [build.on_host(outputs, SANITIZED)]
        found += [build.emulated(outputs, core).outputs for core in emulated("m0plus", "m4")]
    assert all((one.view(np.float32)[:, 0] == wanted).all() for one in found)
    for row in outputs[::20].tolist():
        exec(f"if True:\n{own.script_answer()}", {"output": row})
    printed = [float(line.split()[0]) for line in capsys.readouterr().out.splitlines()]
    assert printed == pytest.approx(wanted[::20], rel=1e-6, abs=1e-4)


@pytest.mark.parametrize(("draw", "unsafe", "safe"), [(dials, "rotation", "light"), (lamps, "light", "rotation")])  # fmt: skip
def test_the_trial_drops_what_changes_the_value(draw, unsafe, safe, monkeypatch):
    monkeypatch.setattr("hwnas.training.tiny.STEPS", 100)
    values = np.random.default_rng(0).uniform(0, 10 if draw is dials else 1, 500)
    task = Regress().fitted(data := dataset_of(values, draw(values)))
    found = DriftTrial(task, data).safe([unsafe, safe])
    assert found[safe] and not found[unsafe]
    assert not any(DriftTrial(task, data, 0, lambda seconds: False).safe([safe]).values())


@needs("gcc")
def test_recordings_go_from_files_to_c_answers_and_a_report(cli, brief_preparation, request):
    for n, pace in enumerate(np.random.default_rng(0).permutation(np.linspace(1, 5, 40)).round(2)):
        rows = motion(pace, seconds=4, seed=n)
        save_log(f"data/run{n}.csv", np.c_[rows, [pace] * len(rows)], "time,ax,ay,az,value (Hz)")
    check_task(Regress(), SensorFolder("data", window_ms=640))
    run = hwnas.build("data", "nrf52840", 300, "run", KEYS | {"data.window_ms": 640})
    card, page = run.card, Path("run/report.html").read_text()
    assert card["c"]["verified"] and card["task"]["unit"] == "Hz" and card["accuracy_int8"] > 0.75
    assert "The mean error is" in repr(run.winner) and "Hz of the true value" in repr(run.winner)
    assert card["test_basis"].startswith("The mean error is")
    assert "Predicted against true" in page and "read as" in page and "accuracy" not in page
    figures = assert_agrees(run, "data").figures
    assert figures["mean_interval"][0] < figures["mean"] < figures["mean_interval"][1]
    assert "stream_bytes" not in card["c"] and not Path("run/export/c/model_stream.c").exists()
    assert 1024 * card["costs"]["ram_kb"] == card["c"]["arena_bytes"]

    save_log("long.csv", rows := np.r_[motion(2, 3), motion(4, 3) + np.array([3000, 0, 0, 0])])
    save_log("short.csv", rows[:32])
    assert cli("predict", "run", "long.csv", "short.csv", "--csv=answers.csv")[0] == 0
    *along, short = answers = [*csv.DictReader(Path("answers.csv").read_text().splitlines())]
    assert [*short] == ["file", "value", "low", "high", "seconds"] and len(along) == 9
    assert [float(one["value"]) for one in (along[0], along[-1])] == pytest.approx([2, 4], abs=0.7)
    assert [float(one["seconds"]) for one in along[:2]] == [0.32, 0.96]
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n_Alignas(16) char arena[MODEL_ARENA_BYTES];\n'
        "int main(void) { float x[96]; if (fread(x, 4, 96, stdin)) MODEL_LOAD(arena, x);\n"
        'float v = model_value(model_run(arena)); printf("%.9g %.9g", v, v + MODEL_VALUE_MARGIN); }'
    )  # fmt: skip
    subprocess.run("gcc -Irun/export/c main.c run/export/c/*.c -o main", shell=True, check=True)
    printed = subprocess.check_output("./main", input=np.float32(rows[:32, 1:]).tobytes()).split()
    assert [*map(np.float32, printed)] == [
        np.float32(answers[-1][key]) for key in ("value", "high")
    ]
    shown = request.getfixturevalue("browser").look_at("run/report.html").highlights
    assert shown["Mean error"].endswith(" Hz") and shown["Prediction interval"].startswith("±")
