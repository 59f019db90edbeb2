"""Builds that release 0.5.0 stored go on, export and predict as they did."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("0.5.0")
BUILDS = runpy.run_path(STORED / "builds.py")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("kind", EXPECTED)
def test_its_build_gives_the_same_model_and_answers_and_goes_on(kind, capfd):
    BUILDS["write_data"](kind)
    shutil.copytree(STORED / f"{kind}-run", f"{kind}-run")
    run = BUILDS["build"](kind)
    assert "The run is built" in capfd.readouterr().out
    assert BUILDS["results"](kind) == EXPECTED[kind]
    assert "How it does" in (run.folder / "report.html").read_text()
    later = BUILDS["build"](kind, **{"train.epochs": 1}).winner.finalists
    assert len(later) == 2 and not any(one.set_aside for one in later)
