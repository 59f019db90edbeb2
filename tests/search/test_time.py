"""`max_time`, on a clock that each evaluation moves on by a minute."""

from types import SimpleNamespace

import pytest

import hwnas
from hwnas.search import budget
from hwnas.trials.evaluator import Lookup
from tests.helpers import summary_of, trial_rows


@pytest.fixture
def fit(table_csv, monkeypatch, cli):
    now, evaluate = [0.0], Lookup.evaluate

    def slowly(*arguments):
        now[0] += 60
        return evaluate(*arguments)

    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(Lookup, "evaluate", slowly)
    table = "fit", "--config=table", f"--space.path={table_csv}", "--max_evaluations=null"
    return lambda folder, *keys: cli(*table, f"--run_dir={folder}", *keys)[1]


def test_the_time_counts_over_resumes_and_only_cuts_the_history_short(fit):
    assert "--max_time=9m" in fit("run", "--max_time=270s")
    assert (summary_of("run")["evaluated"], summary_of("run")["stopped"]) == (
        5,
        "max_time was reached",
    )
    fit("run", "--max_time=270s")
    assert len(hwnas.Run("run").trials) == 5
    fit("run", "--max_time=12m")
    fit("counted", "--max_evaluations=12")
    assert trial_rows("run") == trial_rows("counted")


def test_it_waits_for_one_result_and_the_first_budget_ends_it(fit):
    fit("short", "--max_time=1s")
    fit("long", "--max_time=1h", "--max_evaluations=2")
    assert [summary_of(name)["evaluated"] for name in ("short", "long")] == [1, 2]


def test_how_a_time_is_written(refusal):
    texts = "90s", "20m", "2h", "1h30m", " 1.5 H", "5 min 30 s"
    assert [*map(budget.seconds_in, texts)] == [90, 1200, 7200, 5400, 5400, 330]
    for text in ("20", "soon", "-5m", "5ms"):
        assert "such as 90s" in refusal("fit", "--config=smoke", f"--max_time={text}")
    assert "above 0" in refusal("fit", "--config=smoke", "--max_time=0s")
