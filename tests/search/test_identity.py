"""What a resume notices, and what it lets pass."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest

from hwnas import HwnasError, Objective, Search
from hwnas.proposers import Random
from hwnas.spaces import Grid
from tests.helpers import KNOBS, ROOT, SERIAL, landscape, size

TINY = "fit", "--config", "smoke", *SERIAL, "--max_proposals=1", "--run_dir=run"
MODEL = """
from hwnas.training import Classifier

class Mine(Classifier):
    def loss(self, logits, labels):
        return {} * super().loss(logits, labels)
"""


def search(cost_function=size, **arguments):
    space = Grid(KNOBS, cost_function)
    return Search(space, proposer=Random(), max_proposals=9, run_dir="run", **arguments)


def test_a_changed_cost_function_is_refused_and_leaves_the_run_free():
    def scaled(factor):
        return lambda knobs: {"size_kb": factor * size(knobs)["size_kb"]}

    search(scaled(1)).run(landscape)
    with pytest.raises(HwnasError, match=r"had the costs size_kb \d+, but now has size_kb \d+"):
        search(scaled(2))
    assert search(scaled(1.0)).run(landscape).proposed == 9


def test_costs_that_are_measured_anew_are_no_change():
    def measured(knobs):
        return {"latency_ms": random.random()}

    search(measured).run(landscape)
    assert search(measured).run(landscape).proposed == 9


def test_a_changed_objective_is_refused():
    def weighted(weight):
        class Mine(Objective):
            def penalty(self, costs):
                return weight * costs["size_kb"]

        return Mine()

    search(objective=weighted(0.01)).run(landscape)
    with pytest.raises(HwnasError, match="objective now gives"):
        search(objective=weighted(0.02))


def test_an_argument_counts_though_the_part_keeps_it_under_another_name():
    class Mine(Random):
        def __init__(self, patience):
            self._left = patience

    Search(KNOBS, proposer=Mine(3), max_proposals=2, run_dir="run").run(landscape)
    with pytest.raises(HwnasError, match=r"proposer\.patience=3, but this one has .*=4"):
        Search(KNOBS, proposer=Mine(4), run_dir="run")


def test_an_edited_model_class_is_refused_but_a_comment_is_not(cli, refusal, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def written(source):
        Path("my_model.py").write_text(source)
        sys.modules.pop("my_model", None)
        return *TINY, "--model=my_model.Mine"

    assert cli(*written(MODEL.format(1)))[0] == 0
    assert "code of model has changed" in refusal(*written(MODEL.format(100)))
    assert cli(*written(MODEL.format(1).rstrip() + "  # as usual\n"))[0] == 0


def test_a_latency_model_counts_by_its_content(cli, refusal):
    shutil.copy(ROOT / "tests/released/format-1/latency.json", "latency.json")
    arguments = *TINY, "--target=Board", "--target.latency_model=latency.json"
    assert cli(*arguments)[0] == 0
    stored = json.loads(Path("latency.json").read_text())
    stored["ms_per_unit"]["operations"] *= 2
    Path("latency.json").rename("moved.json")
    Path("latency.json").write_text(json.dumps(stored))
    assert "latency" in refusal(*arguments)
    assert cli(*arguments, "--target.latency_model=moved.json")[0] == 0


def test_the_same_command_resumes_in_a_renamed_project(cli, table_csv, monkeypatch, tmp_path):
    arguments = "fit", "--config", "table", "--space.path=table.csv", "--run_dir=run"
    (tmp_path / "before").mkdir()
    shutil.copy(table_csv, "before")
    monkeypatch.chdir("before")
    assert cli(*arguments, "--max_evaluations=3")[0] == 0
    monkeypatch.chdir((tmp_path / "before").rename(tmp_path / "after"))
    assert "Resuming after 3" in cli(*arguments, "--max_evaluations=4")[1]
