"""What release 0.2.0 stored. Never edit these records."""

import csv
import hashlib
import json
import runpy
import shutil
from pathlib import Path

import pytest

import hwnas
from hwnas.runs.events import FORMAT
from tests.helpers import events, trial_rows

STORED = Path(__file__).with_name("0.2.0")
EXPECTED = json.loads((STORED / "expected.json").read_text())
SEARCHES = runpy.run_path(STORED / "searches.py")


@pytest.mark.parametrize("name", ["table", "own"])
def test_a_stopped_search_goes_on_from_its_recorded_trials(name, table_csv):
    shutil.copytree(STORED / name, "run")
    stored = Path("run/journal.jsonl").read_bytes()
    for proposals in (14, 22, 30):
        SEARCHES[name]("run", proposals)
        assert (Path("run/journal.jsonl").read_bytes() == stored) == (proposals == 14)
    assert Path("run/journal.jsonl").read_bytes().startswith(stored)
    assert [event["format"] for event in events("run", "upgrade")] == [FORMAT]
    rows = trial_rows("run")
    assert len(rows) == 30
    with Path("run/whole.csv").open(newline="") as file:
        for ours, theirs in zip(rows[:14], csv.DictReader(file), strict=False):
            bounds = [float(row.pop("bound") or 0) for row in (ours, theirs)]
            assert ours.items() <= theirs.items()
            assert bounds[0] == pytest.approx(bounds[1], abs=1e-3)


def test_its_cache_entries_are_not_served():
    """They may have been trained with a fault in oneDNN's gradients."""
    shutil.copytree(STORED / "cache", "cache")
    assert SEARCHES["images"]("run", 1).trainings == 1


def test_its_winner_exports_the_same_file_over_its_export_and_guards_its_test_split(refusal):
    run = shutil.copytree(STORED.with_name("format-1"), Path("run"))
    (run / "export").mkdir()
    shutil.copy(STORED / "card.json", run / "export")
    (run / "export/model.h").write_text("of that release")
    file = Path(hwnas.export(run), "model.tflite").read_bytes()
    assert hashlib.sha256(file).hexdigest() == EXPECTED["tflite_sha256"]
    record = run / "trained/winner.json"
    record.write_text(record.read_text().replace("0.910781", "0.95"))
    assert "test split has changed" in refusal("export", run)
