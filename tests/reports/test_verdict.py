"""The first screen, the account of the search and the copy with no examples, on stored runs."""

import base64
import json
import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import hwnas
from hwnas.architecture import Architecture
from hwnas.data.audit.leaks import ALL_COPIES, SAME_GROUPS, SAME_RECORDINGS
from hwnas.data.audit.wording import left_out, whose_score
from hwnas.data.labellings.values import Values
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.pipeline.evaluating import comparing
from hwnas.pipeline.other_data import seen
from hwnas.pipeline.runtimes import runtimes_of
from hwnas.reports.fitting import Footprint, fit_sentence
from hwnas.reports.models import Difference, Model, models_verdict
from hwnas.reports.private import without_subjects
from hwnas.runs.threshold import Point, Threshold
from hwnas.support.sections import short_labels
from hwnas.targets import Board
from hwnas.tasks.anomaly.ranking import placements
from hwnas.tasks.classify.assessing import Measurements
from hwnas.tasks.classify.report import _answered
from tests.helpers import ROOT

STORED = ROOT / "tests/released/0.5.0"
CAVEATS = "", ALL_COPIES, SAME_GROUPS, SAME_RECORDINGS, Values.near_copy_caveat, left_out(3, [])
LONG = ["<b>hexagonal_bolt_zinc_plated_" + end for end in ("m4_x_20_mm", "m5_x_20_mm")]


def stored(kind, name="run"):
    return Path(shutil.copytree(STORED / f"{kind}-run", name))


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def with_mistakes(run, **more):
    """Gives a stored run three mistakes out of order, and classes whose names begin alike."""
    Image.new("RGB", (8, 8), "red").save("red.jpg")
    picture = base64.b64encode(Path("red.jpg").read_bytes()).decode()
    shared = {"picture": picture, "label": LONG[0], "answer": LONG[1], **more}
    mistakes = [
        shared | {"name": f"ward-7/ann-{n}", "confidence": one, "of_label": 1 - one, "ties": 4}
        for n, one in enumerate((0.5, 0.95, 0.91))
    ]

    def change(found):
        found.update(mistakes=mistakes, classes=[*LONG, *found["classes"][2:]])
        found["confusions"].append([0, 1, 6])

    edit(run / "trained/assessment.json", change)
    return picture


def test_a_photo_run_that_did_not_search(browser):
    with_mistakes(run := stored("photos"))
    journal = re.sub(r'"search_until":[\d.]+', '"search_until":null', (run / "journal.jsonl").read_text())  # fmt: skip
    (run / "journal.jsonl").write_text(journal)
    seen = browser.look_at(hwnas.report(run))
    assert "It fits the nrf52840 with the C library and with TFLite Micro." in seen.verdict
    assert "not measured on a board" in seen.verdict and "How often it answers" in seen.highlights
    assert "holds 3 pictures of your data" in seen.verdict and "--no_examples" in seen.verdict
    assert "There was no search" in seen.text
    assert not any(part in seen.text for part in ("Guided", "Race", "NoFilter", "likelihood"))
    places = [seen.text.index(f"at {share}") for share in ("95.0%", "91.0%", "50.0%, in a tie")]
    assert places == sorted(places) and "3 more have the same confidence" in seen.text
    labels = browser.do(lambda page: page.text_content("figure svg"))
    assert "m4_x" in labels and "m5_x" in labels and LONG[0] in seen.text


def test_a_sound_run_and_its_copy_with_no_examples(cli, browser):
    sound = base64.b64encode(b"RIFF and the samples of a voice").decode()
    picture = with_mistakes(run := stored("sounds", "clinic/run"), sound=sound)
    named = whose_score(["Dr. Lee", "bob"], ())
    edit(run / "trained/winner.json", lambda winner: winner.update(basis=named, format=5))
    sample = {"data": "/home/ann/night", "group": None, "digests": ["0"]}
    promise = json.loads((run / "trained/assessment.json").read_text())["threshold"]
    promise["promise"] = promise["events"]["promise"] = "A new one."
    curve = [
        Point(10, 0.0, 30, 20, 43),
        Point(margin := promise["events"]["margin"], 0.1, 0, 0, 3.7),
    ]
    promise["events"] |= {"quiet": [0], "hours": 1, "interval": [0, 3.689]}
    promise["events"] |= {"curve": [*map(asdict, curve)], "caveats": ["It is from one room."]}
    recalibration = {"format": 1, "samples": {"answers": sample}, "sure": {}, "promise": promise}
    for folder in run.glob("trained/*/"):
        (folder / "recalibration.json").write_text(json.dumps(recalibration))
    seen = browser.look_at(page := hwnas.report(run))
    assert seen.highlights["False alarms an hour"] == "0 to 3.7" and "3 sounds" in seen.verdict
    assert "before the recalibration" in seen.verdict and "from one room" in seen.verdict
    points = (run / "report-figures/misses-against-false-alarms.csv").read_text().splitlines()
    assert points[1:] == ["10,0.0,30,20,43", f"{margin},0.1,0,0,3.7"]
    private = sound, picture, "ward-7", "Lee", "bob", "/home/ann", "clinic", "base64"
    assert all(text in page.read_text() for text in private)

    assert cli("report", run, "--no_examples")[1] == f"Wrote {run / 'report-no-examples.html'}\n"
    copy = browser.look_at(run / "report-no-examples.html")
    assert copy.highlights == seen.highlights and "2 sources that training never saw." in copy.text
    files = [run / "report-no-examples.html", *run.glob("report-no-examples-figures/*")]
    assert not [(file, text) for file in files for text in private if text in file.read_text()]


def test_a_bound_that_the_test_examples_refute_is_not_repeated():
    found = Measurements(
        confusions=[], conditions={}, draws=1, answers=[[9, 50, 5], [3, 100, 30]],
        blanks_unsure=None, mistakes=[], suspects=[],
    )  # fmt: skip
    kept, refuted = (_answered(found, Threshold(m, 0.1, 0.9, "held_out", 99, 29)) for m in (9, 3))
    assert (kept.value, kept.tone, refuted.value, refuted.tone) == ("50%", "", "100%", "bad")
    assert "At most 10% wrong" in kept.text and "more than the 10% wrong" in refuted.text


def test_an_export_of_another_training_does_not_count():
    (export := stored("photos") / "export").mkdir()
    output = asdict(QuantizedModel.load(next(Path("run").glob("trained/*/model.npz"))).output)
    card = {"format": 1, "hwnas": "0.6.0", "operators": [], "trial": 0, "board": "pico"}
    for factor in (1, 2):
        own = {"output": output | {"scale": factor * output["scale"]}}
        (export / "card.json").write_text(json.dumps(card | own))
        page = hwnas.report("run").read_text()
        assert ("Write the model as C" in page) == (factor > 1)
        assert ("The export has another board" in page) == (factor < 2)
        assert "Flash the" not in page and "Add the model" not in page


def test_a_classifier_that_rejects_anomalies(browser):
    run = stored("sensors")
    anomaly = {"promise": "At most 2% of normal examples are called anomalous."}
    edit(run / "trained/assessment.json", lambda found: found["threshold"].update(anomaly=anomaly))
    journal = (run / "journal.jsonl").read_text()
    task = '"settings":{"task":{"class_path":"hwnas.tasks.OpenSet"},'
    (run / "journal.jsonl").write_text(journal.replace('"settings":{', task, 1))
    seen = browser.look_at(hwnas.report(run))
    assert "OpenSet" in seen.verdict and anomaly["promise"] in seen.text


def test_a_comparison_with_no_examples_names_no_path():
    for owner in ("ann", "bob"):
        Path(owner, "run").mkdir(parents=True)
        journal = (STORED / "photos-run/journal.jsonl").read_text()
        journal = journal.replace('"path":"photos"', f'"path":"/home/{owner}/scans"')
        Path(owner, "run/journal.jsonl").write_text(journal)
    for out in ("both.html", "both.csv"):
        assert "bob/scans" in hwnas.report("ann/run", "bob/run", out=out).read_text()
        text = hwnas.report("ann/run", "bob/run", out=out, no_examples=True).read_text()
        assert "run 2" in text and "bob" not in text and "scans" not in text


def test_a_copy_with_no_examples_hides_paths_among_the_knobs():
    hwnas.Search({"set": ["/home/ann/a", "/home/ann/b"]}, run_dir="run").run(lambda knobs: 0.5)
    assert "/home/ann" in hwnas.report("run").read_text()
    assert "/home/ann" not in hwnas.report("run", no_examples=True).read_text()


def test_the_headline_says_when_the_highest_score_loses_on_shared_examples():
    winner = hwnas.Run(STORED / "photos-run").winner
    models = [Model(name, winner, "accuracy", None) for name in "ab"]
    lost = Difference("a", "b", 50, 50, gain=-0.3, wins=0, losses=15, chance=1e-4)
    headline = models_verdict(models, [lost]).headline
    assert "But b leads a by 30.0 points" in headline and "could be chance" not in headline


@pytest.mark.parametrize("known", [(), ("Dr. Lee",)])
@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("after", CAVEATS)
def test_a_basis_loses_its_subjects_and_keeps_its_warnings(known, count, after):
    basis = f"{whose_score(['Dr. Lee'] * count, known)} {after}".strip()
    plain = without_subjects(basis)
    assert "Lee" not in plain and plain.endswith(after) and ("nothing" in plain) >= bool(known)


def test_each_runtime_has_its_own_costs_and_room():
    architecture = Architecture.parse("96x96x3 > plain32k3@8b > plain8k3s2@8b > dense2")
    in_c, interpreted = Board(runtime="c"), Board(runtime="tflm")
    found = runtimes_of(in_c, architecture, in_c.costs(architecture), in_c.limits, None)
    assert found["tflm"] == {"costs": interpreted.costs(architecture), "limits": interpreted.limits}
    footprints = [Footprint(name, **one) for name, one in found.items()]
    sentence = "It fits the pico with the C library, but not with TFLite Micro."
    assert fit_sentence(footprints, "pico") == sentence
    assert fit_sentence(footprints[1:], "pico") == "It does not fit the pico with TFLite Micro."
    board, asked = Board("esp32-s3"), {"flash_kb": 50}
    found = runtimes_of(board, architecture, board.costs(architecture), board.limits | asked, asked)
    assert "latency_ms" not in found["c"]["costs"] and found["c"]["limits"]["flash_kb"] == 50


def test_short_labels_differ():
    assert short_labels(["cat", "dog"]) == ["cat", "dog"]
    labels = short_labels([*LONG, "cat", "x" * 30 + "1", "x" * 30 + "2"])
    assert len({label.partition(" ")[2] for label in labels}) == 5 and max(map(len, labels)) <= 19


def difference(metric, *runs):
    """Each run is the numbers of its test examples, their targets and their credits."""
    first, second = (
        seen.Tested(
            digests=[*map(str, ids)], names=[], labels=np.zeros(len(ids), int), groups=np.array(ids),
            credits=np.array(credits), signatures=None, targets=np.array(targets),
        )
        for ids, targets, credits in runs
    )  # fmt: skip
    model = Model("a", None, metric, None)
    return comparing._difference(model, replace(model, name="b"), first, second, True)


def test_examples_whose_truth_was_corrected_are_left_out():
    before, after = [[1.0], [20.0], [3.0]], [[1.0], [2.0], [3.0]]
    found = difference("closeness", (range(3), before, [1, 0, 0.5]), (range(3), after, [1, 1, 0.3]))
    assert (found.examples, found.relabelled, found.gain) == (2, 1, pytest.approx(0.1))
    assert "It leaves out 1 whose truth differs" in found.text(1)
    box, none = [0, 0.5, 0.5, 0.1, 0.1], [-1, 0, 0, 0, 0]
    found = difference("F1", ([0, 1], [[box], [box]], [1, 1]), ([0, 1], [[box, none], [box, box]], [1, 0]))  # fmt: skip
    assert (found.examples, found.relabelled, found.gain) == (1, 1, 0)


def test_aucs_are_compared_on_the_shared_examples_alone():
    rng, is_fault = np.random.default_rng(0), np.arange(90) % 3 == 0
    scores = rng.integers(8, size=(2, 90)) + [[3], [1]] * is_fault
    scores[0, :30] += 5  # which only the first has
    runs = [
        (ids, is_fault[ids], placements(own[ids], is_fault[ids]))
        for own, ids in zip(scores, (np.arange(70), np.arange(30, 90)), strict=True)
    ]
    first, second = (roc_auc_score(is_fault[30:70], own[30:70]) for own in scores)
    assert difference("AUC", *runs).gain == pytest.approx(first - second)


def test_equal_detectors_seldom_differ_by_more_than_chance(monkeypatch):
    monkeypatch.setattr(comparing, "FLIPS", 100)
    rng, is_fault, false = np.random.default_rng(0), np.arange(60) % 2 == 0, 0
    for _ in range(100):
        scores = rng.normal(size=(2, 60)) + is_fault
        false += difference("AUC", *((range(60), is_fault, placements(s, is_fault)) for s in scores)).chance < 0.05  # fmt: skip
    assert 1 <= false <= 10
