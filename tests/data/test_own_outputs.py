"""What hwnas wrote into the data's folder is not data, and the user's own files are."""

import json
import shutil
from pathlib import Path

import pytest

import hwnas
from hwnas.data import SensorFolder
from hwnas.data.layouts.folders import walk
from hwnas.data.layouts.layout import find_layout
from hwnas.data.readers import reader_for
from hwnas.runs.spreadsheet import rungs_csv
from hwnas.training.cache import Cache
from tests.helpers import ROOT
from tests.signals.recordings import motions

CARD = json.dumps({"format": 1, "hwnas": "0.6.0", "files": {"c/model.c": "0", "a.txt": "0"}})
PAGE = (ROOT / "hwnas/reports/page.html").read_text()


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def a_run(folder):
    shutil.copytree(ROOT / "tests/released/format-1", folder, dirs_exist_ok=True)
    Path(folder, "latency.json").unlink()
    Path(folder, "margin.json").unlink()
    write(folder, {"rungs.csv": rungs_csv([]), "export/card.json": CARD, "export/a.txt": ""})


OUTPUTS = {
    "run": a_run,
    "run just begun": lambda folder: write(folder, {".lock": ""}),
    "run from another": lambda folder: write(folder, {"earlier/origin.json": ""}),
    "torn journal": lambda folder: write(folder, {"journal.jsonl": '{"ev', "config.yaml": ""}),
    "lost journal": lambda folder: write(folder, {"rungs.csv": rungs_csv([]), "summary.json": ""}),
    "export": lambda folder: write(folder, {"card.json": CARD, "c/model.c": "", "a.txt": ""}),
    "draft": lambda folder: write(folder, {".export.draft-12/new/a.txt": ""}),
    "report": lambda folder: write(folder, {"mine.html": PAGE}),
    "cache": lambda folder: Cache(folder).put("ab12", b"1,2"),
    "wandb": lambda folder: write(folder, {"wandb/offline-run-20260101_120000-ab/files/a.txt": ""}),
}


@pytest.mark.parametrize("place", [".", "runs/motions-rp2040", "slow", "slow/deep/er"])
@pytest.mark.parametrize("name", OUTPUTS)
def test_outputs_are_not_listed_wherever_they_lie(name, place):
    write("motions", dict.fromkeys([f"{c}/{n}.csv" for c in ("fast", "slow") for n in "123"], ""))
    before = [*walk("motions", {})]
    OUTPUTS[name](f"motions/{place}")
    assert [*walk("motions", {})] == before


def test_a_run_inside_the_data_changes_no_example():
    before = SensorFolder(motions()).splits
    a_run("motions/runs/first")
    write("motions/runs/first", {"my plot.png": "", "notes.txt": ""})
    after = SensorFolder("motions").splits
    assert after.dataset.digest() == before.dataset.digest() and not after.source.skipped


def test_a_run_does_not_change_the_reader():
    write("export", {f"training/{kind}.{n}.json": "" for kind in "ab" for n in "123"})
    a_run("export/run")
    archive = shutil.make_archive("all", "zip", "export")
    assert reader_for(Path("export")) == reader_for(Path(archive)) == "EdgeImpulse"


def test_a_users_files_with_the_same_names_are_data():
    names = [f"{name}/trials.csv" for name in ("export", "run", "runs", "trained", "v1", "wandb")]
    names += ["card.json", "config.yaml", "journal.jsonl", "report.html"]
    write("data", dict.fromkeys(names, '{"time": 1}'))
    assert [*walk("data", {})] == [f"data/{name}" for name in sorted(names)]


ANSWERS = "file,label,confidence,sure\r\n1.jpg,dog,0.9,True\r\n"


def test_a_models_answers_change_neither_the_reader_nor_the_sheet():
    write("export", {f"training/{kind}.{n}.json": "" for kind in "ab" for n in "123"})
    write("photos/images", {"1.jpg": "", "2.jpg": "", "labels.csv": "1.jpg,cat\n2.jpg,dog\n"})
    before = find_layout(Path("photos")).files
    write(".", {"export/answers.csv": ANSWERS, "photos/answers.csv": ANSWERS})
    assert reader_for(Path("export")) == "EdgeImpulse"
    assert find_layout(Path("photos")).files == before


@pytest.mark.parametrize(
    ("text", "stops_at"),
    [
        ("file,label\n1.jpg,cat\n", "Nothing was overwritten"),
        (ANSWERS.replace("sure", "sure,checked by"), "Nothing was overwritten"),
        (ANSWERS, "not a run folder"),
        ("", "not a run folder"),
    ],
)
def test_predict_replaces_only_its_own_sheet(text, stops_at):
    write("photos", {"labels.csv": text})
    with pytest.raises(hwnas.HwnasError, match=stops_at):
        hwnas.predict("none", "photos", csv="photos/labels.csv")
