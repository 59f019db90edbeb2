"""Runs of release 0.2.0 keep their splits. Never edit these records."""

import shutil
from importlib import import_module
from pathlib import Path

import pytest

from hwnas import HwnasError, Run
from tests.helpers import events

STORED = Path(__file__).with_name("0.2.0")


@pytest.fixture
def searches(monkeypatch):
    monkeypatch.syspath_prepend(STORED / "leaky")
    shutil.copytree(STORED / "leaky/cache", "cache")
    return import_module("leaky_searches")


@pytest.mark.parametrize("name", ["folder", "arrays"])
def test_a_search_on_pixels_that_are_now_scaled_otherwise_opens_but_is_not_mixed(name, searches):
    shutil.copytree(STORED / "leaky" / name, "run")
    assert Run("run").summary.evaluated == 1
    with pytest.raises(HwnasError, match="The data or table has changed"):
        searches.search(getattr(searches, name), "run", 3)


def test_a_search_on_leaky_data_resumes_and_tells_of_the_leak(searches, capfd):
    shutil.copytree(STORED / "leaky/module", "run")
    data = searches.module
    assert searches.search(data, "run", 2).evaluated == 2
    summary = searches.search(data, "run", 3)  # now with an upgraded journal
    assert "The validation split leaks" in "".join(capfd.readouterr())
    searches.search(data, "new", 1)
    assert "leaks" not in "".join(capfd.readouterr())
    assert events("new", "start")[0]["data"] != events("run", "start")[0]["data"]
    assert (summary.trainings, summary.cache_hits) == (3, 0)  # its cache is of an earlier training
