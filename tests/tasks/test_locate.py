"""Locate from a folder of boxes to verified C, answers and a report."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import hwnas
from hwnas.data import ImageFolder
from hwnas.networks.network import Network
from hwnas.tasks import Locate
from hwnas.testing import check_task
from hwnas.training.inheritance import inherit
from hwnas.training.trained import TrainedModel
from tests.backends.firmware import needs
from tests.helpers import assert_agrees
from tests.tasks.trays import NAMES, SIZE, tray, trays

pytestmark = needs("gcc")
KEYS = {
    "executor": "Serial", "max_evaluations": 1, "train.epochs": 25, "cache_dir": None,
    "limits.macs_count": 6e5, "pretrained": None, "proxy.min_steps": 0, "trainer.max_epochs": 1,
    "stopper": "NoStopper",
}  # fmt: skip


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locate")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hwnas.proposers.guided.proposer.REFERENCE_SIZE", 30)
        return hwnas.build(trays(folder / "parts"), "nrf52840", 600, folder / "run", KEYS)


def test_it_keeps_the_contract_of_a_task():
    check_task(Locate(), ImageFolder(str(trays(count=20))).labelled("objects"))


def test_boxes_become_verified_c_and_a_report_with_no_key(run):
    card, folder = run.card, Path(run)
    assert (card["task"]["name"], card["metric"], card["classes"]) == ("locate", "F1", [*NAMES])
    assert card["c"]["verified"] and card["accuracy_int8"] > 0.9
    assert card["accuracy_int8"] == pytest.approx(card["accuracy_float"], abs=0.03)
    assert (card["c"]["flash_used_bytes"] or 0) <= card["c"]["flash_bytes"]
    images = torch.zeros(1, 3, *card["input"]["shape"][:2])
    exact, rounded = (hwnas.load_model(run, quantized=form)(images) for form in (False, True))
    assert exact.shape == rounded.shape and exact.shape[1] == 2 * card["sure"]["grid"]["split"] ** 2
    header = (folder / "export/c/model.h").read_text()
    assert "int model_objects(const int8_t *output, model_object *found, int most);" in header
    page = (folder / "report.html").read_text()
    assert "On average it misses at most" in page and "wa&#34;sher" in page
    assert "not sure" not in page.lower()
    found = assert_agrees(run, folder.parent / "parts")
    assert found.figures["found"] > 0.9 * found.figures["objects"]
    assert found.figures["count_error"] < 0.3


def test_a_recalibrated_run_exports_without_its_data(run, refusal, monkeypatch):
    monkeypatch.setattr("hwnas.backends.cores.Machine.programs", ("no-emulator",))
    was, run = run.card, shutil.copytree(run, "run")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("/parts", "/gone"))
    promise = hwnas.evaluate(run, trays("new", 24, seed=1), calibrate=True).promise
    assert "held-out pictures" in promise["promise"] and "validation" not in promise["promise"]
    card = hwnas.export(run).card
    assert card["sure"] == promise and card["c"]["verified"]
    assert (
        card["accuracy_int8"] == was["accuracy_int8"] and "before the recal" in card["test_basis"]
    )
    for labels in trays("empty", 3, seed=2).glob("labels/*"):
        labels.write_text("")
    assert "has an object" in refusal("evaluate", run, "empty", "--calibrate")


def test_its_page_in_a_browser(run, browser):
    seen = browser.look_at(Path(run, "report.html"))
    assert {"F1", "Objects found"} < seen.highlights.keys() and 'wa"sher' in seen.text
    assert "It fits the nrf52840 with the C library" in seen.verdict
    assert "export/project/README.md" in seen.verdict


def test_answers_are_in_the_pixels_of_the_upright_file(run, cli):
    run = Path(run)
    picture, rows = tray(np.random.default_rng(1), 4)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Path("new").mkdir()
    picture.resize((640, 300)).rotate(90, expand=True).save("new/turned.jpg", exif=exif)
    Image.new("RGB", SIZE, "#555555").save("new/empty.png")
    assert cli("predict", run, "new", "--csv=found.csv")[0] == 0
    titles, *found = csv.reader(Path("found.csv").read_text().splitlines())
    assert titles == ["file", "label", "x", "y", "confidence"] and len(found) == len(rows)
    for label, x, y, *_ in rows:
        near = (
            r for r in found if abs(float(r[2]) - 640 * x) < 25 and abs(float(r[3]) - 300 * y) < 16
        )
        assert [row[:2] for row in near] == [[str(Path("new/turned.jpg")), NAMES[label]]]

    status, output, errors = cli("predict", run, "new/empty.png", "--csv=found.csv")
    assert status == 0 and "Nothing was found in 1 of 1 file" in output + errors
    assert Path("found.csv").read_text().splitlines() == [",".join(titles)]
    assert cli("predict", run, "new/empty.png")[0] == 0


def test_a_later_build_with_a_new_class_keeps_what_it_knew_of_the_others(run):
    """The new class comes first, so every output moves."""
    earlier = TrainedModel.load(next(Path(run).glob("trained/*/model.npz")))
    dataset = ImageFolder(str(trays(count=20))).labelled("objects").dataset
    dataset = replace(dataset, class_names=("bolt", *NAMES)).resized(earlier.input_shape)
    architecture = earlier.architecture
    network = Network(replace(architecture, task=replace(architecture.task, classes=3)))
    inherit(network, earlier, dataset, Locate())
    ours, theirs = (one.weighted_layers()[-1][1].weight for one in (network, earlier.network))
    assert ours.unflatten(0, (-1, 3))[:, 1:].equal(theirs.unflatten(0, (-1, 2)))
