"""`Guided` tries candidates to their first rung, and lets the most promising go on."""

import json
from pathlib import Path

import numpy as np
import pytest

import hwnas
from hwnas import Accuracy, Search
from hwnas.conformal import NoFilter
from hwnas.conformal.kernel import Kernel
from hwnas.proposers import Guided
from hwnas.proposers.guided.model import Leaves
from hwnas.proposers.guided.scouting import ScoutedBound
from hwnas.spaces import Table
from hwnas.stoppers import Race
from tests.stoppers.curves import EPOCHS, history, write_curves
from tests.stoppers.test_rungs import AnyOrder


@pytest.fixture
def search(tmp_path):
    table = Table(write_curves(tmp_path / "curves.csv"), epochs=EPOCHS)

    def make(**keys):
        usual = {"filter": NoFilter(), "stopper": Race(), "max_evaluations": 8}
        return Search(table, **usual | keys)

    return make


def test_only_scouted_candidates_go_on_and_the_best_is_found_cheaply(search):
    (ours := search()).run()
    scouted = [t for t in ours.trials if t.status == "scouted"]
    others = [t for t in ours.trials if t.status != "scouted"]
    assert all([*t.curve] == [1] and t.stop_tau is t.accuracy is None for t in scouted)
    assert all(t.knobs in [s.knobs for s in scouted if s.number < t.number] for t in others)
    assert len({t.description for t in others}) == len(others)
    assert [t.number for t in others[:2]] == [15, 21]  # five tenths of a training for each
    assert ours.summary.scouted == len(scouted)
    assert ours.summary.best.architecture == dict(zip("abcd", "3120", strict=True))


@pytest.mark.parametrize(
    "keys",
    [
        {"proposer": Guided(scouting=0)},
        {"max_proposals": 12},
        {"max_evaluations": 3},
        {"stopper": Race(audit_rate=1)},
        {"stopper": None},
    ],
)
def test_it_is_off_where_it_would_use_up_the_budget_or_hide_curves(search, keys):
    summary = search(**keys).run()
    assert not summary.scouted and summary.evaluated


def test_the_history_does_not_depend_on_timing_and_a_resume_is_exact(search):
    (whole := search(max_evaluations=10)).run(executor=AnyOrder(3, 0))
    search(max_evaluations=10, run_dir="run").run(executor=AnyOrder(3, 1))
    lines = Path("run/journal.jsonl").read_text().splitlines(keepends=True)
    for share in (0.3, 0.8):
        Path("run/journal.jsonl").write_text("".join(lines[: int(share * len(lines))]))
        (resumed := search(max_evaluations=10, run_dir="run")).run(executor=AnyOrder(3, 2))
        assert history(resumed.trials) == history(whole.trials)
    assert "scouted" in hwnas.report("run").read_text()


def test_a_run_that_began_without_it_goes_on_without_it(search):
    search(proposer=Guided(), max_evaluations=3, run_dir="run").run()
    start, *rest = Path("run/journal.jsonl").read_text().splitlines(keepends=True)
    header = json.loads(start)
    del header["suits_scouting"]
    Path("run/journal.jsonl").write_text(json.dumps(header) + "\n" + "".join(rest))
    assert not search(run_dir="run").run().scouted


def test_a_small_space_is_trained_to_its_last_candidate(tmp_path):
    rows = [f"{a},{a / 10},{a / 20}" for a in range(6)]
    (path := tmp_path / "t.csv").write_text("\n".join(["a,accuracy,accuracy_1epochs", *rows]))
    table = Table(str(path), epochs=10)
    summary = Search(table, stopper=Race(warmup=6)).run(executor=AnyOrder(4, 0))
    assert (summary.scouted, summary.evaluated) == (6, 6)


def test_finals_teach_which_kind_starts_slowly():
    kinds = np.tile([-1.0, 1.0], 10)
    x, early = kinds[:, None], np.linspace(0.4, 0.5, 20) - 0.02 * kinds
    finals = np.where(np.arange(20) >= 8, early + 0.3 + 0.1 * kinds, np.nan)
    prior = Kernel.prior(np.array([0]), np.array([0.25]), np.array([0.2]))
    pair = Leaves(x[:2], np.zeros(2), [], Accuracy())
    for known, better in ((finals, 1), (finals * np.nan, 0)):
        bound = ScoutedBound(prior, prior, x, early, known, optimism=1)
        assert bound.after_rung(pair, np.array([0.47, 0.44])).argmax() == better
