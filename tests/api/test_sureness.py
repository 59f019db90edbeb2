"""`predict`, the threshold of "not sure" and the report about the model, on one trained run."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hwnas
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import interval_of
from hwnas.runs.threshold import NEVER, Threshold
from hwnas.tasks.classify.assessing import Measurements
from hwnas.training import Classifier, harm, tiny
from tests.helpers import ROOT, events

pytestmark = pytest.mark.usefixtures("no_emulator")
CLASSES = ("=red", "<b>green", "blue")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Coloured squares. One of the training pictures has the wrong label, and one test picture."""
    folder, rng = tmp_path_factory.mktemp("sure"), np.random.default_rng(0)
    for split, count in (("train", 130), ("test", 20)):
        for label, name in enumerate(CLASSES):
            (folder / "photos" / split / name).mkdir(parents=True)
            for index in range(count):
                pixels, (y, x) = rng.integers(90, size=(16, 16, 3), dtype=np.uint8), rng.integers(8, size=2)  # fmt: skip
                pixels[y : y + 8, x : x + 8, 1 if index == label == 0 else label] += 150
                Image.fromarray(pixels).save(folder / "photos" / split / name / f"{index}.png")
    keys = {
        "data": "ImageFolder", "data.path": folder / "photos", "run_dir": folder / "run",
        "limits.macs_count": 150_000, "max_evaluations": 2, "executor": "Serial", "cache_dir": None,
        "proxy.min_steps": 30, "train.min_steps": 0, "train.epochs": 25,
    }  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiny, "STEPS", 40)  # which learn three colours
        patch.setattr("hwnas.proposers.guided.proposer.REFERENCE_SIZE", 30)
        hwnas.train(hwnas.fit("deploy", keys))
    return folder


@pytest.fixture
def run(project):
    return Path(shutil.copytree(project / "run", "run"))


def assessment(run):
    return Assessment.read(run, hwnas.Run(run).winner)


def threshold_of(run):
    return Threshold.from_data(assessment(run).threshold)


def store_in_format_2(run, **threshold):
    stored = json.loads((path := run / "trained/assessment.json").read_text())
    stored |= stored.pop("details") | {"format": 2}
    del stored["sure"], stored["draws"], stored["is_outdated"]
    for key in ("wanted_error", "known_sources", "guaranteed", "promise"):
        del stored["threshold"][key]
    path.write_text(json.dumps(stored | {"threshold": stored["threshold"] | threshold}))


def test_what_the_trial_chose_is_kept_for_a_resume(cli, run, monkeypatch):
    choices = events(run, "start")[0]["choices"]
    assert choices["score"] == "likelihood" and choices["augmentation"]["light"] == 0.4
    monkeypatch.setattr(harm.HarmTrial, "safe", None)
    status, output, _ = cli("fit", "--config", run / "config.yaml", "--max_evaluations=3")
    assert status == 0 and "light 0.4" in output and "likelihood" in output.split("Best")[1]


def test_the_threshold_rests_on_examples_that_nothing_saw(cli, run):
    threshold = threshold_of(run)
    assert (threshold.basis, threshold.examples, threshold.needed) == ("held_out", 39, 29)
    few = hwnas.export(run, {"sure.error": 0.01}).card["sure"]
    assert (few["wanted_error"], few["needed"], few["guaranteed"]) == (0.01, 304, True)
    assert 0.07 < few["error"] < 0.3 and "takes at least 304" in few["promise"]
    assert f"at most {few['error']:.1%}".replace(".0%", "%") in (run / "export/model.h").read_text()
    # Another split puts examples that the search saw among them.
    output = cli("train", run, "--epochs=2", "--data.split_seed=1", "--sure.error=0.5")[1]
    assert threshold_of(run).basis == "validation" and "held-out" not in output


def test_predict_agrees_with_the_card_and_is_not_sure_of_blank_frames(cli, run, project):
    card = hwnas.export(run, {"sure.error": 0.2}).card
    Path("blank").mkdir()
    for level in (0, 60, 128, 255):
        Image.new("RGB", (640, 480), (level,) * 3).save(f"blank/{level}.jpg")
    Path("blank/notes.txt").write_text("no picture")
    found = hwnas.predict(run, project / "photos/test", {"sure.error": 0.2})
    right = [Path(one.file).parent.name == one.label for one in found]
    assert np.mean(right) == pytest.approx(card["accuracy_int8"], abs=1e-6)
    assert np.mean([one.sure for one in found]) > 0.9

    one = project / "photos/test/=red/1.png"
    status, output, _ = cli("predict", run, "blank", one, "--csv=out.csv", "--sure.error=0.2")
    assert status == 0 and "notes.txt" in output
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["file", "label", "confidence", "sure"]
    assert [row[3] for row in rows] == ["False"] * 4 + ["True"] and rows[4][1] == "'=red"


def test_a_run_that_was_stored_unable_to_answer_answers(cli, run, project):
    margin = threshold_of(run).margin
    store_in_format_2(run, margin=NEVER)
    assert "No guarantee" in hwnas.report(run).read_text()
    assert hwnas.export(run).card["sure"]["margin"] == margin
    config = run / "config.yaml"
    config.write_text(config.read_text().replace(str(project / "photos"), "/gone"))
    assert np.mean([one.sure for one in hwnas.predict(run, project / "photos/test")]) > 0.9


def test_a_run_built_from_another_guarantees_nothing(run):
    (run / "earlier").mkdir()
    (run / "earlier/origin.json").write_text("{}")
    sure = hwnas.export(run, {"sure.error": 0.2}).card["sure"]
    assert not sure["guaranteed"] and "No guarantee" in (run / "export/c/model.h").read_text()
    store_in_format_2(run, basis="held_out")
    assert threshold_of(run).basis == "validation"


def test_predict_says_what_a_key_did(cli, refusal, run, project):
    one = project / "photos/test/blue/1.png"
    output = cli("predict", run, one, "--sure.confidence=0.999")[1]
    assert "The margin of a sure answer" in output and "With 99.9% confidence" in output
    assert "this data is neither" in refusal("predict", run, one, "--sure.false_alarms=1")


def test_predict_on_one_file_imports_no_torch(run, project):
    code = "import sys; from hwnas.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "predict", run, project / "photos/test/blue/1.png"]
    words = subprocess.check_output(command, text=True).split()
    assert "blue" in words
    assert not {"torch", "lightning"} & {*words}


def test_predict_needs_no_data_and_names_what_is_wrong(cli, refusal, run, project):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace(str(project / "photos"), "/gone"))
    shutil.make_archive("some", "zip", project / "photos/test/blue")
    assert cli("predict", run, "some.zip")[1].count("blue") == 20
    assert "no file or folder nothing.jpg" in refusal("predict", run, "nothing.jpg")
    assert "no readable picture" in refusal("predict", run, ROOT / "README.md")
    assert "--csv must name" in refusal("predict", run, "some.zip", "--csv=some.zip")
    assert "sure.error must lie" in refusal("predict", run, "some.zip", "--sure.error=2")


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not on the PATH")
def test_the_header_decides_as_python_does(run):
    margin = hwnas.export(run, {"sure.error": 0.2}).card["sure"]["margin"]
    assert 0 < margin < NEVER
    rows = np.random.default_rng(0).integers(-128, 128, (300, 3))
    rows[:4] = [[5, 5, 5], [-128, -128, 127], [0, margin, 0], [margin - 1, 0, 0]]
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "run/export/model.h"\nint main(void) { signed char x[3];\n'
        'while (fread(x, 1, 3, stdin) == 3) printf("%d ", hwnas_decide(x)); }\n'
    )
    subprocess.run(["gcc", "-std=c99", "main.c", "-o", "main"], check=True)
    answers = subprocess.check_output(["./main"], input=rows.astype(np.int8).tobytes()).split()
    expected = [row.argmax() if row.max() - sorted(row)[1] >= margin else -1 for row in rows]
    assert [*map(int, answers)] == expected and expected[:4] == [-1, 2, 1, -1]


def test_the_assessment_finds_the_wrong_labels(run):
    found = Measurements(**assessment(run).details)
    assert [(one["name"], one["answer"]) for one in found.suspects] == [
        ("train/=red/0.png", "<b>green")
    ]
    assert found.mistakes[0]["name"] == "test/=red/0.png"
    assert sum(count for *_, count in found.confusions) == found.answers[-1][1] == 60
    assert min(found.conditions.values()) > 0.9
    # From tables, for 59 of 60 and for 6 of 6.
    assert interval_of(59 / 60, found.draws) == pytest.approx((0.9106, 0.9996), abs=1e-4)
    assert interval_of(1, 6) == pytest.approx((0.5407, 1), abs=1e-4)


def test_the_report_puts_the_model_first_and_keeps_names_as_text(run):
    page = hwnas.report(run).read_text()
    titles = "stm32f401re", "Why this", "How it does", "worst mistakes", "may be wrong"
    assert (places := [*map(page.index, titles)]) == sorted(places)
    assert ">19 of 20<" in page and "of the 60 test examples" in page and " to 100%" in page
    assert "<b>green" not in page and "&lt;b&gt;green" in page
    stored = json.loads((path := run / "trained/assessment.json").read_text())
    path.write_text(json.dumps(stored | {"threshold": 3}))
    with pytest.raises(hwnas.HwnasError, match=r"assessment\.json is damaged"):
        hwnas.report(run)


class OwnStep(Classifier):
    def training_step(self, batch, batch_index):
        assert batch.extras is None
        return self.loss(self(batch.images), batch.labels)


def test_a_model_with_its_own_step_is_given_no_blends_or_clutter(run):
    winner = hwnas.train(run, {"model": OwnStep()}, epochs=1)
    assert len(winner.finalists) == 2
    assert threshold_of(run).needed == 36  # two models share the risk: 0.9 ** 36 < 0.025
