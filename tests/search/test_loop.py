import errno
import json
import math

import numpy as np
import pytest

from hwnas import Gate, HwnasError, Search, conformal
from hwnas.conformal import ACI, NoFilter, Recall
from hwnas.proposers import Evolution, Guided, Random
from hwnas.proposers.ppo import PPO
from hwnas.runs.folder import load_history
from hwnas.runs.journal import JournalWriter
from hwnas.runs.summary import lost_share
from hwnas.spaces import Grid
from tests.helpers import KNOBS, events, landscape, size, summary_of, trial_rows


def search(**arguments):
    defaults = {"proposer": Random(), "filter": ACI(0.2), "gate": Gate(warmup=20)}
    return Search(Grid(KNOBS, size), **{**defaults, "max_proposals": 80, **arguments})


def test_the_gate_trains_exactly_what_reaches_tau():
    (run := search(gate=Gate(warmup=20, tau_quantile=0.7))).run(landscape)
    warmup, gated = run.trials[:20], run.trials[20:]
    assert all(trial.status == "evaluated" and trial.bound is None for trial in warmup)
    assert run.summary.tau == np.quantile([trial.reward for trial in warmup], 0.7)
    assert all((trial.bound >= run.summary.tau) == (trial.status == "evaluated") for trial in gated)
    covered = [trial.reward <= trial.bound for trial in gated if trial.status == "evaluated"]
    assert run.summary.coverage == np.mean(covered)
    assert run.summary.prune_rate == (60 - len(covered)) / 80 > 0
    assert run.summary.good_lost is None


def test_tau_can_follow_the_best_results():
    (run := search(filter=Recall(), gate=Gate("top", top_k=5), max_proposals=200)).run(landscape)
    taus = [trial.tau for trial in run.trials[15:]]
    assert taus == sorted(taus)
    assert taus[-1] == sorted({trial.reward for trial in run.trials[:-1] if trial.reward})[-5]


def test_audits_train_a_share_of_what_would_be_pruned():
    (run := search(gate=Gate(5.0, warmup=20, audit_rate=0.25), max_proposals=420)).run(landscape)
    assert run.summary.audited == pytest.approx(100, abs=25)
    assert run.summary.audited + run.summary.pruned == 400
    assert {trial.probability for trial in run.trials[20:]} == {0.25}


def test_directed_proposers_are_not_gated():
    summary = search(proposer=Guided(), gate=Gate(5.0, warmup=10), max_proposals=20).run(landscape)
    assert (summary.evaluated, summary.audited) == (20, 0)


def test_either_budget_ends_the_search_even_within_the_warm_up():
    assert search(max_evaluations=30, max_proposals=None).run(landscape).evaluated == 30
    summary = search(max_proposals=3).run(landscape)
    assert (summary.proposed, summary.coverage, summary.tau) == (3, None, None)


def test_what_breaks_a_limit_is_never_trained_or_best():
    trained = []
    summary = search(limits={"size_kb": 5}).run(lambda k: trained.append(size(k)["size_kb"]) or 0.5)
    assert summary.infeasible > 0
    assert max(trained) <= 5 >= summary.best.costs["size_kb"]


def test_a_search_that_prunes_everything_ends_and_says_what_to_change():
    summary = search(gate=Gate(5.0, warmup=20), max_proposals=None, max_evaluations=99).run(
        landscape
    )
    assert "Lower gate.tau" in summary.stopped


def test_failures_are_recorded_and_only_a_streak_stops_the_search():
    def flaky(knobs):
        if knobs["a"] == 0:
            raise MemoryError("out of memory")
        return math.nan if knobs["a"] == knobs["b"] == 1 else landscape(knobs)

    (run := search(filter=NoFilter())).run(flaky)
    assert {t.failure for t in run.trials} == {
        None,
        "MemoryError: out of memory",
        "the accuracy is nan",
    }
    with pytest.raises(HwnasError, match=r"8 candidates in a row failed.*ZeroDivisionError"):
        search().run(lambda knobs: 1 / 0)


FILTERS = [
    "SplitRecal",
    "AgACI",
    "Normalized",
    "Mondrian",
    "GaussianProcess",
    "Recall",
    "AuditedACI",
]


@pytest.mark.parametrize(
    ("proposer", "filter"),
    [(PPO, name) for name in FILTERS] + [(Evolution, "Recall"), (Guided, "Recall")],
)
def test_a_journal_cut_anywhere_resumes_to_the_same_trials(tmp_path, proposer, filter):
    def run(folder):
        parts = {"proposer": proposer(), "filter": getattr(conformal, filter)(0.2)}
        search(**parts, limits={"size_kb": 10}, run_dir=folder).run(landscape)
        return trial_rows(folder)

    whole, journal = run("whole"), (tmp_path / "whole" / "journal.jsonl").read_bytes()
    for cut in (10, *np.random.default_rng(0).integers(len(journal), size=2)):
        (folder := tmp_path / f"cut{cut}").mkdir()
        (folder / "journal.jsonl").write_bytes(journal[:cut])
        assert run(folder) == whole
        assert summary_of(folder) == summary_of("whole")


def test_damage_in_the_middle_is_named_by_line_and_left_alone(tmp_path):
    search(run_dir="run").run(landscape)
    journal = tmp_path / "run" / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    for damaged in ([*lines[:6], "{oops\n", *lines[7:]], lines[:6] + lines[7:]):
        journal.write_text("".join(damaged))
        with pytest.raises(HwnasError, match="damaged at line 7"):
            search(run_dir="run")
        assert journal.read_text() == "".join(damaged)
    journal.write_text(json.dumps({**json.loads(lines[0]), "format": 99}) + "\n")
    with pytest.raises(HwnasError, match="later hwnas"):
        search(run_dir="run")


def test_a_second_writer_and_a_changed_setting_are_refused():
    with search(run_dir="run"), pytest.raises(HwnasError, match="Another search"):
        search(run_dir="run")
    with pytest.raises(HwnasError, match=r"filter.delta=0.2, but this one has filter.delta=0.3"):
        search(run_dir="run", filter=ACI(0.3))
    assert search(run_dir="run").run(landscape).proposed == 80


def test_a_full_disk_stops_the_run_and_it_resumes(monkeypatch):
    append, room = JournalWriter.append, iter(range(50))

    def filling(self, event, durable):
        if next(room, None) is None:
            self._file.write(b'{"event":"resu')
            raise OSError(errno.ENOSPC, "No space left on device")
        append(self, event, durable)

    with monkeypatch.context() as patch:
        patch.setattr(JournalWriter, "append", filling)
        with pytest.raises(HwnasError, match="No space left"):
            search(run_dir="run").run(landscape)
    search(run_dir="run").run(landscape)
    search(run_dir="whole").run(landscape)
    assert trial_rows("run") == trial_rows("whole")


def test_ask_and_tell_in_any_order_and_across_a_restart():
    with search(run_dir="run", max_proposals=5) as first:
        asked = [first.ask() for _ in range(3)]
        first.tell(asked[2], 0.7)
        first.tell(asked[0], None)
        with pytest.raises(HwnasError, match="already"):
            first.tell(asked[2], 0.8)
    with search(run_dir="run", max_proposals=5) as second:
        for trial in second:
            second.tell(trial, trial.number / 10)
    assert [row["accuracy"] for row in trial_rows("run")] == ["", "0.1", "0.7", "0.3", "0.4"]
    assert len(events("run", "result")) == 5


def test_users_text_stays_text_in_the_csv():
    Search({"=x": ["=cmd()", "-3", "-", 'a,"b"\n'], "status": [1]}, run_dir="run").run(
        lambda k: 0.5
    )
    rows = trial_rows("run")
    assert {row["'=x"] for row in rows} == {"'=cmd()", "-3", "-", 'a,"b"\n'}
    assert {(row["status"], row["knob.status"]) for row in rows} == {("evaluated", "1")}


def test_the_interval_of_lost_candidates():
    # No audit found one: 0.9^36 is the first power below 0.025, so at most 35 were lost.
    share = lost_share(found=65, found_by_audit=0, pruned=500, audit_rate=0.1)
    assert (share.estimate, share.low, share.high) == (0, 0, 0.35)
    rng = np.random.default_rng(0)
    for hidden in (3, 30, 120):
        caught = rng.binomial(hidden, 0.1, 200)
        intervals = [
            (lost_share(200 + k, k, 900, 0.1), (hidden - k) / (200 + hidden)) for k in caught
        ]
        assert np.mean([i.low <= truth <= i.high for i, truth in intervals]) >= 0.93


def test_trials_asked_ahead_may_be_taken_apart_and_all_teach_the_filter():
    filter = Recall()
    search = Search(KNOBS, proposer=Random(), filter=filter, seed=np.int64(1), run_dir="run")
    for trial in [search.ask() for _ in range(40)]:
        search.tell(trial, landscape({name: trial.knobs.pop(name) for name in "abcd"}))
    assert search.ask().knobs.keys() == search.trials[0].knobs.keys() == KNOBS.keys()
    assert len(filter.seen_rewards) == 40
    assert load_history("run").header.coverage_target is None


def test_an_endless_search_and_a_cost_that_is_no_number_are_refused():
    with pytest.raises(HwnasError, match="never end"):
        Search(KNOBS, proposer=Random()).run(landscape)
    with pytest.raises(HwnasError, match="must be numbers"):
        Search(Grid(KNOBS, lambda knobs: {"size": float("nan")}))
