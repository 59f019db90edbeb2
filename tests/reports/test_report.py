import csv
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from hwnas import Gate, Search
from hwnas.conformal import ACI, Mondrian, NoFilter, Recall, Split
from hwnas.proposers import Random
from hwnas.proposers.ppo import SequentialPPO
from hwnas.reports.comparison import comparison_page
from hwnas.reports.curves import best_so_far, coverage_by_depth, running_coverage, running_loss
from hwnas.reports.entries import grouped_runs
from hwnas.reports.record import Record
from hwnas.reports.single import single_run_page
from hwnas.runs.events import Header
from hwnas.runs.folder import load_history
from hwnas.runs.winner import Winner
from hwnas.search.budget import Budget
from hwnas.spaces import Grid, Layerwise
from hwnas.trials.trial import Trial, combined_front, pareto_front
from tests.helpers import KNOBS, ROOT, drive_loop, landscape, network_loop, size

HOSTILE = '"></td><script>window.broken=1</script>$\\x$'


def test_the_curves_by_hand():
    rows = [(1, 0.9, 0.5, 3), (2, 0.4, 0.6, 1), (2, 0.7, 0.55, 2), (2, 0.9, 0.8, 5)]
    trials = [
        Trial(i, {}, {"c": c}, "evaluated", str(i), d, d == 2, u, accuracy=r, reward=r)
        for i, (d, u, r, c) in enumerate(rows)
    ]
    np.testing.assert_array_equal(best_so_far(trials), [np.nan, 0.6, 0.6, 0.8])
    assert running_coverage(trials).tolist() == [1, 1 / 2, 2 / 3, 3 / 4]
    assert coverage_by_depth(trials) == {1: (1, 1), 2: (2 / 3, 3)}
    assert [trial.number for trial in pareto_front(trials, "c")] == [1, 3]


def test_the_front_keeps_a_compromise_and_drops_what_is_only_equal():
    rows = [(0.9, 1, 9), (0.9, 9, 1), (0.8, 5, 5), (0.8, 5, 6), (0.7, 9, 9), (0.9, 1, 9)]
    trials = [
        Trial(i, {}, {"ram_kb": ram, "flash_kb": flash}, "evaluated", str(i), accuracy=a, reward=a)
        for i, (a, ram, flash) in enumerate(rows)
    ]
    assert {trial.number for trial in combined_front(trials)} == {0, 1, 2}


def test_a_run_that_is_still_going(cli, browser):
    loop = network_loop(Layerwise(), SequentialPPO(), Mondrian(0.2), Gate(warmup=30), folder="run")
    drive_loop(loop, lambda trial: 0.5 + 0.4 * np.sin(trial.costs["macs_count"]), 90)
    loop.budget, loop.stopped = Budget(), None
    assert loop.ask().status == "pending"
    assert cli("report", "run") == (0, "Wrote run/report.html\n", "")
    seen, summary = browser.look_at("run/report.html"), loop.summary()
    assert "1 trial running" in seen.verdict and "hwnas train run" in seen.verdict
    assert f"is trial {summary.best.trial}," in seen.verdict
    assert seen.highlights["Coverage"] == f"{summary.coverage:.3f}"
    assert "The filter Mondrian (δ = 0.2)" in seen.text and "stopper" not in seen.text

    def count(selector):
        return browser.do(lambda page: page.locator(selector).count())

    def sort_by_work(page):
        table = page.get_by_role("table", name="All trials")
        table.get_by_role("button", name="MACs").click()
        return [
            int(c.replace(",", "")) for c in table.locator("[data-title=MACs]").all_inner_texts()
        ]

    assert count(".blocks li") == summary.best.architecture["depth"] + 2
    assert count("figure svg") == 4 + 3
    for sign in (1, -1):
        assert (
            browser.do(sort_by_work) == sorted(t.costs["macs_count"] for t in loop.trials)[::sign]
        )


def test_a_trained_run_leads_with_its_winner(cli, refusal, browser):
    shutil.copytree(ROOT / "tests/released/format-1", "run")
    assert cli("report", "run")[0] == 0
    seen = browser.look_at("run/report.html")
    assert seen.highlights["Accuracy"] == "91.08%" and "No interval was recorded" in seen.verdict
    assert "hwnas export run" in seen.verdict and "2\t39.86%\t92.81%\t92.48%\tyes" in seen.text
    Path("run/trained/winner.json").write_text('{"format": 1, "finalists": [3]}')
    assert "winner.json is damaged" in refusal("report", "run")


def test_the_page_credits_the_networks_that_the_winner_comes_from():
    run = ROOT / "tests/released/format-1"
    winner, teacher = Winner.read(run), {"name": "<b>big", "licence": None}
    credited = replace(winner, finalists=[replace(winner.finalists[0], teacher=teacher)])
    record = Record(
        name="", path="", history=replace(load_history(run), trials=[]), winner=credited
    )
    assert single_run_page(record).facts[-1] == ("Teacher", "<b>big. Licence: not stated.")


def test_users_text_stays_text(cli, browser):
    space = Grid({HOSTILE: [HOSTILE, "日本語", "x"]}, lambda knobs: {HOSTILE: len(knobs[HOSTILE])})
    Search(space, run_dir="run").run(lambda knobs: 0.5 / (knobs[HOSTILE] != "x"))
    assert cli("report", "run")[::2] == (0, "")
    assert HOSTILE in browser.look_at("run/report.html").verdict
    for selector in ("section:last-child tbody", "figure svg"):
        assert HOSTILE in browser.do(lambda page, at=selector: page.text_content(at))
    [figure] = Path("run/report-figures").glob("accuracy-*.svg")
    assert HOSTILE in ElementTree.parse(figure).getroot().itertext()
    with figure.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        titles, *rows = csv.reader(file)
    assert (titles[1], sorted(float(row[1]) for row in rows)) == (HOSTILE, [3, len(HOSTILE)])


def test_many_runs_are_grouped_by_what_differs(cli, browser):
    arms = [(kind, delta) for kind in (ACI, Split) for delta in (0.1, 0.3)] + [(NoFilter, 0.1)]
    for number, (kind, delta) in enumerate(arms * 2):
        parts = {"proposer": Random(), "filter": kind(delta), "gate": Gate(warmup=20)}
        search = Search(
            Grid(KNOBS, size), **parts, seed=number, max_proposals=60, run_dir=f"all/{number}"
        )
        search.run(landscape)
    runs = grouped_runs({str(n): load_history(f"all/{n}") for n in range(10)})
    assert [run.method for run in runs[:5]] == ["ACI", "ACI", "Split", "Split", "NoFilter"]
    pair = [runs[0], replace(runs[5], summary=replace(runs[5].summary, stalled=True))]
    healthy, stalled = (run.summary.coverage for run in pair)
    assert comparison_page(pair).sections[0].charts[0].numbers[1:] == [
        ["ACI", 0.9, *[healthy] * 3, 1, False],
        ["ACI", 0.9, *[stalled] * 3, 1, True],
    ]
    assert cli("report", "all")[0] == cli("report", "all/0", "all/1")[0] == 0
    seen = browser.look_at("all/report.html")
    least, other = sorted(
        np.mean([abs(run.summary.coverage - run.target) for run in runs if run.method == method])
        for method in ("ACI", "Split")
    )
    assert seen.highlights["Coverage gap"] == f"{least:.3f}" and f"has {other:.3f}" in seen.verdict
    assert "10 searches, by 3 methods" in seen.verdict and "Realized against" in seen.text
    assert browser.do(lambda page: page.locator("figure svg").count()) == 1 + 1 + 1 + 2 + 2
    assert Path("report.html").read_text().count("<tr><td") == 2


def searched(cli, filter, proposals=120):
    parts = {"proposer": Random(), "filter": filter, "gate": Gate(warmup=20)}
    folder = Path(f"{type(filter).__name__}{proposals}")
    summary = Search(Grid(KNOBS, size), **parts, max_proposals=proposals, run_dir=folder).run(
        landscape
    )
    assert cli("report", folder)[0] == 0
    return str(summary), (folder / "report.html").read_text(encoding="utf-8")


def test_each_filter_is_held_to_its_own_promise(cli):
    summary, page = searched(cli, Recall(0.15))
    assert "the promise is at most 15%, in the long run" in summary
    assert "good proposals pruned so far" in page
    assert "coverage" not in (summary + page).lower()
    summary, page = searched(cli, ACI(0.2))
    assert "the target is 0.8" in summary
    assert "Running coverage" in page
    assert "promise" not in summary + page


def test_charts_that_would_say_nothing_are_left_out(cli):
    _, page = searched(cli, NoFilter())
    assert "The best reward so far" in page
    assert "What became of the candidates" not in page
    assert "<svg" not in searched(cli, NoFilter(), proposals=1)[1]


def test_the_running_loss_by_hand():
    """At an audit rate of 1/2, each audited find stands for one more that was pruned."""
    header = Header([], [], {}, 0.1, 0.5, 0, 0.5, 0, 0, delta_is_coverage=False)
    good = {"status": "evaluated", "bound": 0.6, "accuracy": 0.7, "reward": 0.7, "tau": 0.5}
    kinds = [good, {"status": "pruned"}, good | {"audited": True}, good]
    trials = [
        Trial(i, {}, {}, description=str(i), depth=1, complete=True, **kind)
        for i, kind in enumerate(kinds)
    ]
    lost = running_loss(header, trials)
    assert {count: share.estimate for count, share in lost.items()} == {2: 0, 3: 1 / 3, 4: 1 / 4}


def test_out_decides_what_is_written_and_nothing_of_the_users_is_lost(cli, refusal):
    Search(KNOBS, max_proposals=3, run_dir="run").run(landscape)
    assert cli("report", "run", "--out=x.csv")[0] == cli("report", "run", "--out=x.csv")[0] == 0
    assert Path("x.csv").read_text().splitlines()[1].startswith("run,")
    assert "not a table that report wrote" in refusal("report", "run", "--out=run/trials.csv")
    assert "(.html), a table (.csv) or a folder" in refusal("report", "run", "--out=x.svg")
    assert cli("report", "run", "--out=paper")[1] == "Wrote paper/report.html\n"
    Path("paper/report-figures/best-reward-so-far.svg").write_text("edited")
    assert "best-reward-so-far.svg, which" in refusal("report", "run", "--out=paper")


def test_a_run_with_no_trials_and_a_folder_with_no_run(cli, refusal):
    Search(KNOBS, run_dir="run").close()
    assert cli("report", "run")[0] == 0
    assert "not a run folder" in refusal("report", "run", "nowhere")
