"""Runs of release 0.2.0 keep their pixels and splits. Add to this; never edit it."""

import shutil
from importlib import import_module
from pathlib import Path

import pytest

from tests.helpers import events

STORED = Path(__file__).with_name("0.2.0")


@pytest.mark.parametrize("name", ["folder", "arrays", "module"])
def test_a_search_on_leaky_data_resumes_and_tells_of_the_leak(name, monkeypatch, capfd):
    monkeypatch.syspath_prepend(STORED / "leaky")
    searches = import_module("leaky_searches")
    shutil.copytree(STORED / "leaky" / name, "run")
    shutil.copytree(STORED / "leaky/cache", "cache")
    data = getattr(searches, name)
    assert searches.search(data, "run", 2).evaluated == 2
    summary = searches.search(data, "run", 3)  # now with an upgraded journal
    assert "The validation split leaks" in "".join(capfd.readouterr())
    searches.search(data, "new", 1)
    assert "leaks" not in "".join(capfd.readouterr())
    assert events("new", "start")[0]["data"] != events("run", "start")[0]["data"]
    assert (summary.trainings, summary.cache_hits) == (3, 0)  # its cache is of an earlier training
