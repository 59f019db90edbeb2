"""Runs of release 0.2.0 keep their pixels and splits. Add to this; never edit it."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import lightning
import pytest

from tests.helpers import events

STORED = Path(__file__).with_name("0.2.0")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", ["folder", "arrays", "module"])
def test_a_search_on_leaky_data_resumes_from_its_cache_and_tells_of_the_leak(
    name, monkeypatch, capfd
):
    monkeypatch.syspath_prepend(STORED / "leaky")
    searches, machine = import_module("leaky_searches"), tuple(EXPECTED["code"])
    monkeypatch.setattr("hwnas.training.proxy.ProxyEvaluator._code", lambda *_: machine)
    shutil.copytree(STORED / "leaky" / name, "run")
    shutil.copytree(STORED / "leaky/cache", "cache")
    data = getattr(searches, name)
    assert searches.search(data, "run", 2).evaluated == 2
    summary = searches.search(data, "run", 3)  # now with an upgraded journal
    assert "The validation split leaks" in "".join(capfd.readouterr())
    searches.search(data, "new", 1)
    assert "leaks" not in "".join(capfd.readouterr())
    assert events("new", "start")[0]["data"] != events("run", "start")[0]["data"]
    if lightning.__version__.split(".")[:2] == EXPECTED["lightning"].split(".")[:2]:
        assert (summary.trainings, summary.cache_hits) == (1, 2)
