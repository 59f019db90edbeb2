"""Anomaly detection: its maths against independent values, its C, and a whole build."""

import csv
import json
import shutil
import subprocess
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

import hwnas
from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built
from hwnas.backends.firmware import macros
from hwnas.backends.integer_model import Affine
from hwnas.backends.program import program_of
from hwnas.backends.reference import run_program
from hwnas.data import SensorFolder
from hwnas.data.dataset import Examples
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.threshold import Events
from hwnas.tasks import Anomaly, OpenSet, Sure
from hwnas.tasks.anomaly import description
from hwnas.tasks.anomaly.alarms import Alarms, alarms_in, calibrated_alarms
from hwnas.tasks.anomaly.baseline import STEPS, Baseline, Head
from hwnas.tasks.anomaly.made_up import with_faults
from hwnas.tasks.anomaly.ranking import auc
from hwnas.tasks.anomaly.threshold import calibrated_threshold
from hwnas.testing import check_task
from tests.backends.firmware import SANITIZED, STRICT, emulated, lively
from tests.helpers import assert_agrees
from tests.signals.recordings import machines, motion, motions, save_log

HEAD = Head(25, 9, False, Affine(1 / 32, 0))


def examples_of(is_fault, groups=None):
    count = len(is_fault)
    plain = Examples.of(np.zeros((count, 1, 1, 1)), np.zeros(count), np.array(is_fault, np.int64))
    return replace(plain, groups=groups)


def test_the_auc_is_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    is_fault = rng.random(300) < 0.3
    scores = rng.integers(0, 12, 300) + 3 * is_fault
    found = auc(scores, examples_of(is_fault))
    assert found.accuracy == pytest.approx(roc_auc_score(is_fault, scores), abs=1e-6)
    in_groups = auc(scores, examples_of(is_fault, np.arange(300) % 10))
    assert in_groups.interval[0] < found.interval[0] < found.accuracy < found.interval[1]


def test_a_score_counts_standard_deviations_to_the_nearest_mode():
    rng = np.random.default_rng(0)

    def around(middle, count):
        described = rng.normal(middle, 4, (count, 9)).round()
        return np.c_[described, np.zeros((count, 16))].astype(np.int64)

    one = Baseline.fitted(HEAD, normal := around(0, 60))
    expected = np.sqrt(np.mean(((12 - normal.mean(0)) ** 2 / (normal.var(0) + 0.25))[:9]))
    assert one.scores(np.array([[12] * 9 + [0] * 16])) / STEPS == pytest.approx(expected, rel=0.03)
    two = Baseline.fitted(HEAD, np.r_[around(-50, 200), around(50, 200)])
    low, between, high = (two.scores(around(middle, 50)) / STEPS for middle in (-50, 0, 50))
    assert max(*low, *high) < 2.5 < 8 < between.min()


def test_the_spectrum_has_the_mean_and_a_tones_amplitude_in_its_band():
    tone = 1.5 + 2 * torch.sin(2 * torch.pi * 60 * torch.arange(128) / 128)
    [row] = description.Spectrum(1).of(tone.view(1, 1, 1, -1)).numpy()
    amplitudes = np.exp(row[1:] + description.USUAL_LOG)
    np.testing.assert_allclose([row[0], *amplitudes], [1.5, *[0.01] * 7, 2**0.5], rtol=0.01)


@pytest.mark.parametrize("shape", [(3, 1, 100), (1, 40, 49), (2, 1, 4), (1, 5, 1), (3, 24, 32)])
def test_every_second_example_gets_a_finite_fault(shape):
    batch = torch.rand(201, *shape, generator=torch.Generator().manual_seed(0))
    changed = with_faults(batch, shape == (3, 24, 32), np.random.default_rng(0))
    differs = (changed != batch).flatten(1).any(1).float()
    assert changed.isfinite().all() and not differs[::2].any()
    assert differs[1::2].mean() > (0.9 if shape[2] > 1 else 0.3)


@pytest.mark.parametrize(("groups", "wanted", "promised"), [(150, 0.1, 0.1), (12, 0.05, 0.18)])
def test_the_promise_holds_over_200_splits_and_with_few_groups_says_less(groups, wanted, promised):
    """A group's examples share most of their score, so they must count once."""
    rng, held = np.random.default_rng(0), []
    numbers, baseline = (
        np.repeat(np.arange(groups), 6),
        Baseline.fitted(HEAD, np.zeros((1, 25), int)),
    )
    normal = examples_of(np.zeros(len(numbers)), numbers)
    for _ in range(200):
        scores = 500 + rng.normal(0, 96, groups)[numbers] + rng.normal(0, 28, len(numbers))
        promise = calibrated_threshold(baseline, scores.astype(int), normal, Sure(wanted), 1, True)
        held.append(stats.norm(500, 100).sf(promise["threshold"] * STEPS) <= promise["error"])
    assert promise["error"] == promised and 0.86 <= np.mean(held) < 1
    assert ("takes 45 independent" in promise["promise"]) == (promised > wanted)


def test_an_alarm_needs_patience_and_ends_only_after_a_hold():
    rules = Events(margin=5, step=1, patience=3, hold=2, quiet=[], per_hour=1)
    scores = np.array([9, 9, 0, 6, 7, 8, 9, 0, 9, 9, 9, 0, 0, 9, 0, 7, 7, 7])
    assert alarms_in(scores, rules) == [(5, 9), (17, 7)]
    assert alarms_in(np.array([8, 9]), rules) == [(1, 8)] and not alarms_in(np.array([8, 5]), rules)


def test_the_rate_of_alarms_holds_on_other_recordings():
    """The model is a stand-in, whose decisions have independent scores."""
    for take in range(3):
        save_log(f"normal/{take}.csv", motion(1, seconds=120, seed=take))
    normal, rng = SensorFolder("normal", window_ms=200).dataset.validation, np.random.default_rng(0)
    model = SimpleNamespace(input_shape=normal.shape, raw_logits=lambda windows: len(windows))
    baseline = SimpleNamespace(scores=lambda count: rng.integers(1000, size=count))
    calibration = SimpleNamespace(model=model, stream_time=None, choices=1, is_held_out=True)

    def calibrated(rate):
        rules = calibrated_alarms(calibration, normal, baseline, 0, Sure(false_alarms=rate))
        return rules, len(alarms_in(baseline.scores(25 * 3600), rules))  # in an hour

    found = [calibrated(600) for _ in range(20)]
    assert all(rules.bound <= 600 for rules, _ in found)
    assert sum(rate <= 600 for _, rate in found) >= 16 and max(rate for _, rate in found) > 250
    rules, rate = calibrated(1)
    assert rules.bound == pytest.approx(-np.log(0.1) / rules.hours) and rate <= rules.bound
    assert rules.guaranteed and "showing that takes about 2.3 hours" in rules.alarm_text()
    assert 3600 * rules.hours == pytest.approx(120 - 6 * (0.2 + 0.04))  # in six stretches
    normal = replace(normal, leaked=np.ones(len(normal), bool))
    assert calibrated(1)[0].alarm_text().startswith("No guarantee")


SCORING = """
static const int8_t *scored(void *arena) {
  static model_baseline own;
  static float scores[MODEL_CLASSES];
  const int8_t *const output = model_run(arena);
  scores[0] = model_anomaly_score(output), scores[1] = model_baseline_score(&own, output);
  model_baseline_add(&own, output);
  return (const int8_t *)scores;
}
#define model_run scored
"""


def test_a_grids_score_in_c_and_micropython_is_pythons():
    rng, shape = np.random.default_rng(0), Shape(6, 5, 3)
    graph = lower(Architecture((Block("plain", 8, stride=2),), TaskShape(shape, 64, "grid")))
    program = program_of(model := lively(graph, rng))
    inputs = (rng.normal(size=(320, *shape)) * rng.choice([3, 10], (320, 1, 1, 1))).astype(np.int8)
    inputs[:6] = rng.choice([-128, 127], (6, *shape))
    outputs = run_program(program, inputs)
    baseline = Baseline.fitted(Head(9 * 64, 48, True, model.tensors[-1]), outputs[6:])
    inputs, outputs = inputs[11::-1], outputs[11::-1]
    expected = baseline.scores(outputs)
    learned = [
        Baseline.learned(baseline.head, outputs[:i]).scores(outputs[i, None])[0]
        for i in range(1, 12)
    ]
    promise = calibrated_threshold(baseline, expected[:6], examples_of([0] * 6), Sure(), 1, True)
    contract = {"kind": "values", "shape": shape, "colour": "none", "resize": "stretch"}
    card = {"task": {"name": "anomaly"}, "sure": promise, "output": asdict(model.tensors[-1])}
    card["input"] = contract | asdict(model.tensors[0])
    with built(library(program, "model", card)) as build:
        header = build.folder / "_harness_example.h"
        header.write_text(header.read_text() + SCORING)
        runs = [build.on_host(inputs, SANITIZED)]
        runs += [build.emulated(inputs, core, *STRICT).outputs for core in emulated("m4")]
    assert len(baseline.penalties) == 2 and len({*expected}) > 6
    for found in runs:
        scores = found[:, :8].copy().view(np.float32) * STEPS
        np.testing.assert_array_equal(scores.T, [expected, [expected[0], *learned]])
    script, said = f"if True:\n{macros(card, 'model')['task'].script_answer()}", []
    for output in outputs.tolist():
        exec(script, {"output": output, "print": lambda *words: said.append(words)})
    assert [score * STEPS for _, score in said] == expected.tolist()
    assert [words.startswith("anomalous") for words, _ in said] == [False] * 6 + [True] * 6


STREAMING = """
#include <stdio.h>
#include "model.h"
static model_stream stream;
static model_baseline own;
static uint8_t arena[MODEL_ARENA_BYTES] __attribute__((aligned(16)));
int main(int count, char **words) {
  FILE *const file = fopen("samples", "rb");
  float row[3];
  model_stream_reset(&stream);
  if (count > 1 && words[1][0] == 'd') stream.threshold = 1000;
  if (count > 1 && words[1][0] == 'l') model_baseline_reset(stream.baseline = &own);
  for (int i = 1; fread(row, sizeof row, 1, file); ++i) {
    stream.learns = i <= 2000;
    if (model_stream_push(&stream, arena, row, 1) == 0) printf("%d\\n", i);
  }
  return fclose(file);
}
"""


@pytest.fixture(scope="module")
def pump(tmp_path_factory):
    root = tmp_path_factory.mktemp("pump")
    machines(root / "data", takes=8, seconds=12)
    keys = {
        "task": "Anomaly", "data.window_ms": 640, "train.epochs": 14, "train.batch_size": 32,
        "limits.macs_count": 2e5, "max_evaluations": 1, "train.tolerance": 1, "train.ranges": "extremes",
        "executor": "Serial", "proxy.min_steps": 0, "trainer.max_epochs": 1, "stopper": "NoStopper",
    }  # fmt: skip
    hwnas.build(root / "data", out=root / "run", overrides=keys)
    return root


def test_a_build_finds_a_fault_that_it_never_saw(pump, cli):
    card = json.loads((pump / "run/export/card.json").read_text())
    assert card["metric"] == "AUC" and card["accuracy_int8"] > 0.97 and card["c"]["verified"]
    assert card["c"]["flash_bytes"] <= 1024 * card["costs"]["flash_kb"] + 1
    subprocess.check_call(
        ["g++", "-Wall", "-Werror", "-fsyntax-only", pump / "run/export/model.cc"]
    )
    report = (pump / "run/report.html").read_text()
    assert all(
        text in report for text in ("normal/slow", "2 of 2 faulty stretches raise", "timeline")
    )
    found = assert_agrees(hwnas.Run(pump / "run"), pump / "data")
    assert found.figures["faults_flagged"] and found.doubling is None
    classes = {one["title"] for one in found.conditions if one["title"].startswith("class")}
    assert classes == {"class 'normal/slow'", "class 'normal/fast'"}  # no fault is worth collecting
    save_log("clips/fine.csv", motion(2, 0.7, seed=99))
    save_log("clips/slip.csv", motion(6, 0.7, seed=99))
    assert cli("predict", str(pump / "run"), "clips", "--csv=answers.csv")[0] == 0
    fine, slip = csv.DictReader(Path("answers.csv").read_text().splitlines())
    assert [*slip] == ["file", "score", "anomalous"] and slip["anomalous"] == "True"
    assert float(slip["score"]) > max(card["sure"]["threshold"], 2 * float(fine["score"]))


def test_its_page_in_a_browser(pump, browser):
    titles = browser.look_at(pump / "run/report.html").highlights.keys()
    assert {"AUC", "Faults found", "False alarms an hour", "Predicted CPU load"} < titles


def test_the_stream_in_c_raises_predicts_alarms_and_learns_a_new_normal(pump):
    paces = [(6, 45), (2, 5), (6, 5), (14, 5)]
    rows = np.concatenate([motion(pace, seconds, seed=7) for pace, seconds in paces])
    rows[:, 0] = 20 * np.arange(len(rows))
    found = hwnas.predict(pump / "run", save_log("long.csv", rows))
    assert len(found) == 2 and all(one.anomalous for one in found)
    files = {path.name: path.read_bytes() for path in (pump / "run/export/c").glob("*.[ch]")}
    with built(files | {"main.c": STREAMING.encode()}) as build:
        rows[:, 1:].astype(np.float32).tofile(build.folder / "samples")
        build.tool(*SANITIZED, *build.objects(SANITIZED), "-o", "stream")

        def raised(word):
            build.tool("sh", "-c", f"./stream {word} > raised")
            return np.array((build.folder / "raised").read_text().split(), int) / 50

        np.testing.assert_allclose(raised("") - 0.32, [one.seconds for one in found], atol=0.011)
        assert not len(raised("deaf"))
        np.testing.assert_allclose(raised("learn"), [45.5, 55.5], atol=0.7)


def test_another_board_needs_no_data_while_the_stream_keeps_its_step(pump, monkeypatch):
    monkeypatch.setattr(Deliverable, "data", None)
    own, other = (
        Deliverable.of(FinishedRun(pump / "run", keys, ("target",))).promise["events"]
        for keys in ({}, {"target.mhz": 42})
    )
    assert other["pace"]["core_percent"] > 1.5 * own["pace"]["core_percent"]
    assert other["margin"] == own["margin"] and other["promise"] == str(
        Alarms.of({"events": other})
    )


def test_normal_data_alone_has_a_specificity_and_moves_only_the_thresholds(pump):
    run = shutil.copytree(pump / "run", "run")
    for take in range(4):
        save_log(f"new/normal/{take}.csv", motion(3, seconds=6, seed=200 + take))
    was, found = hwnas.Run(run).card["sure"], hwnas.evaluate(run, "new", calibrate=True)
    assert found.metric == "specificity"
    assert found.score == pytest.approx(1 - found.figures["normal_flagged"] / found.examples)
    assert found.promise["baseline"] == was["baseline"] and found.promise["examples"] == 4
    assert found.promise["threshold"] > was["threshold"]
    assert hwnas.evaluate(run, "new").score >= 0.9 > found.score


def test_another_risk_moves_the_threshold_and_keeps_the_baseline(pump):
    strict, loose = (
        Deliverable.of(FinishedRun(pump / "run", keys, ("sure",))).promise
        for keys in ({}, {"sure.error": 0.9, "sure.false_alarms": 5000})
    )
    assert loose["baseline"] == strict["baseline"] and loose["threshold"] < strict["threshold"]
    assert loose["events"]["threshold"] < strict["events"]["threshold"]


def test_pictures_pass_the_contract_and_a_probe_finds_blots():
    rng = np.random.default_rng(0)
    np.savez("normal.npz", x_train=rng.integers(100, 140, (60, 12, 12), np.uint8))
    reader = hwnas.data.Arrays("normal.npz").labelled("normal")
    check_task(Anomaly(), reader)
    task = Anomaly().fitted(dataset := reader.dataset)
    judged = task.judged(dataset.train, dataset)
    maps = judged.images().reshape(-1, 12, 3, 4).astype(np.float32) / 128
    assert task.merit(task.probe(maps, judged, dataset).left_out, judged, False) > 0.7


def test_rounding_is_judged_by_normal_cells_and_not_by_far_ones():
    exact = torch.randn(8, 64, 5, 5, generator=torch.Generator().manual_seed(0))
    exact[1::2, :, 0, 0] = 400
    wide, clipped = ((exact / step).round().clamp(-128, 127) * step for step in (400 / 127, 1 / 15))
    assert Anomaly().distance(exact, clipped) < Anomaly().distance(exact, wide) / 100


DECIDING = """
static const int8_t *decided(void *arena) {
  static float answers[MODEL_CLASSES];
  const int8_t *const output = model_run(arena);
  answers[0] = model_anomaly_score(output), answers[1] = (float)model_decide(output);
  return (const int8_t *)answers;
}
#define model_run decided
"""


def test_a_classifier_with_the_score_is_not_sure_of_an_anomaly_in_python_or_c():
    dataset = (reader := SensorFolder(motions(), window_ms=200)).dataset
    task, rng = OpenSet().fitted(dataset), np.random.default_rng(0)
    check_task(task, reader)
    architecture = Architecture((Block("plain", 8),), task.shape(dataset), *dataset.kind.front_ends)
    model = QuantizedModel.__new__(QuantizedModel)
    integers = replace(lively(lower(architecture), rng), front_end=architecture.front_end)
    integers.tensors[0] = Affine(1.0, 0)
    vars(model).update(
        architecture=architecture, integers=integers, offset=0.0, classes=dataset.class_names
    )
    calibration = SimpleNamespace(
        model=model, examples=dataset.validation, choices=1, is_held_out=True, stream_time=None,
        has_known_sources=False, trained_on=lambda most: dataset.train,
    )  # fmt: skip
    first = task.calibrate(calibration, Sure(0.5))
    again, afresh = task.recalibrate(first, calibration, Sure(0.4)), task.calibrate(calibration, Sure(0.4))  # fmt: skip
    assert again["anomaly"] == first["anomaly"] and again["is_new"]
    assert (again["margin"], again["wanted_error"]) == (afresh["margin"], 0.4)
    promise = {**first, "margin": 0, "events": None}
    samples = dataset.kind.samples(dataset.train)[::20]
    samples[1::2] += rng.choice([-1, 1], samples[1::2, :1].shape)
    outputs = model.run(dataset.kind.inputs(samples, model.input_shape))
    answers = [task.answer("file", model, row, promise)[0] for row in outputs]
    assert all(one.sure != one.anomalous for one in answers)
    assert sum(one.sure for one in answers[::2]) > 5 > sum(one.sure for one in answers[1::2])
    card = {"task": task.contract(), "sure": promise, "classes": model.classes}
    card["input"] = dataset.input_contract(model.input_shape, "stretch", model.input)
    with built(library(model.program, "model", card | {"output": asdict(model.output)})) as build:
        header = build.folder / "_harness_example.h"
        header.write_text(header.read_text() + DECIDING)
        found = build.on_host(samples, SANITIZED)[:, :8].copy().view(np.float32)
    labels = [model.classes.index(one.label) if one.sure else -1 for one in answers]
    np.testing.assert_array_equal(found.T, [[one.score for one in answers], labels])
