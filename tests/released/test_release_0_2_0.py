"""What release 0.2.0 stored, and what was written against it. Add to this; never edit it."""

import csv
import hashlib
import json
import pkgutil
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import hwnas
from hwnas.conformal import ACI, Filter
from tests.helpers import events, trial_rows

STORED = Path(__file__).with_name("0.2.0")
EXPECTED = json.loads((STORED / "expected.json").read_text())
SEARCHES = runpy.run_path(STORED / "searches.py")
PROGRAMS = re.findall(r"```python\n(.*?)```", (STORED / "programs.txt").read_text(), re.S)


@pytest.mark.parametrize("name", ["table", "own"])
def test_a_stopped_search_goes_on_as_that_release_would_have(name, table_csv):
    shutil.copytree(STORED / name, "run")
    stored = Path("run/journal.jsonl").read_bytes()
    for proposals in (14, 22, 30):
        SEARCHES[name]("run", proposals)
        assert (Path("run/journal.jsonl").read_bytes() == stored) == (proposals == 14)
    assert Path("run/journal.jsonl").read_bytes().startswith(stored)
    assert [event["format"] for event in events("run", "upgrade")] == [2]
    with Path("run/whole.csv").open(newline="") as file:
        for ours, theirs in zip(trial_rows("run"), csv.DictReader(file), strict=True):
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


@pytest.mark.parametrize("code", PROGRAMS, ids=range(len(PROGRAMS)))
@pytest.mark.usefixtures("brief_preparation")
def test_the_programs_of_its_manual_run(code):
    exec(code, names := {"__name__": "snippet"})
    assert len(names) > 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("hwnas.api:Search", "hwnas:Search"),
        ("hwnas.api:fit", "hwnas:fit"),
        ("hwnas.deploy.finalists:load_model", "hwnas:load_model"),
        ("hwnas.errors:HwnasError", "hwnas:HwnasError"),
        ("hwnas.objective:Objective", "hwnas:Objective"),
        ("hwnas.proxy.classifier:Classifier", "hwnas.training:Classifier"),
        ("hwnas.search.summary:Summary", "hwnas:Summary"),
        ("hwnas.trial:Trial", "hwnas:Trial"),
    ],
)
def test_its_modules_still_import(old, new):
    assert pkgutil.resolve_name(old) is pkgutil.resolve_name(new)


def test_underscore_hooks_work_on_the_base_and_through_super():
    class Window(Filter):
        def _calibrate(self):
            self._rewards = self._rewards[-2:]

        def _bounds(self, queries, tau):
            return np.full(len(queries), sum(self._rewards) + self._seed), 0.0, 1.0

    class Doubled(ACI):
        def _update(self, issued, reward, weight):
            super()._update(issued, reward, 2 * weight)

    window, doubled = Window(0.5), Doubled(0.5, 0.25)
    for filter in (window, doubled):
        filter.calibrate(np.eye(4), [1, 2, 3, 4], seed=10)
    assert window.bound(np.ones(4)).value == 17
    before = doubled.bound(np.ones(4))
    doubled.update(before, reward=1e6)
    assert doubled.bound(np.ones(4)).value == pytest.approx(before.value + 2 * 0.25 * 0.5)
