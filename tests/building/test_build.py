import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hwnas
from hwnas import HwnasError
from hwnas.api.commands import report
from hwnas.pipeline.building import planning, rounds
from hwnas.runs.scores import Score
from hwnas.training import Classifier, harm
from hwnas.training.proxy import ProxyEvaluator
from tests.building.conftest import FINISHING, QUICK, save_digits
from tests.helpers import events, photos


class Killed(BaseException):
    pass


def kill_at(machine, *steps):
    def kill():
        if machine.steps in steps:
            raise Killed

    machine.on_step = kill


def weights_of(run):
    return (Path(run) / "export/model.tflite").read_bytes()


@pytest.mark.parametrize("pace", [0.6, 1.5])
def test_it_fills_its_time_on_a_machine_that_it_misjudged(build, machine, pace, capsys):
    machine.pace = pace
    run = build(150)
    assert 0.95 * 150 <= machine.now + FINISHING <= 150
    assert (run.card["runtime"], run.card["c"]["verified"]) == ("c", True)
    assert run.card["accuracy_int8"] > 0.9
    assert [trial.status for trial in run.trials] == ["evaluated"]
    assert "Search  none: validation has too few" in capsys.readouterr().out
    segments = events(run, "segment")
    assert [one["begin"] for one in segments] == [0, *(one["end"] for one in segments[:-1])]


@pytest.mark.parametrize(("before", "during"), [(40, FINISHING), (FINISHING, 40)])
def test_it_ends_on_time_though_one_timing_of_the_export_was_disturbed(
    build, machine, before, during
):
    machine.finishing = before
    machine.on_step = lambda: setattr(machine, "finishing", during if machine.now > 30 else before)
    build(150)
    assert 0.95 * 150 <= machine.now + FINISHING <= 150


def test_an_interrupted_build_ends_as_an_unbroken_one_and_repeats_no_segment(build, machine):
    whole, steps = weights_of(build(out="whole")), machine.steps
    machine.steps = 0
    kill_at(machine, 50, 90)
    for _ in range(2):
        with pytest.raises(Killed):
            build()
        machine.now += 1000
    assert weights_of(build()) == whole
    assert events("run", "segment") == events("whole", "segment")
    assert machine.steps - steps < 2 * 30


def test_more_time_goes_on_from_the_model_and_the_same_time_trains_nothing(build, machine, capsys):
    first = build(50, trainer__precision="32").winner
    steps = machine.steps
    hwnas.export("run", name="door")
    assert build(50, trainer__precision="32").card["name"] == "door"
    assert build(60, trainer__precision="32").winner == first
    assert machine.steps == steps
    assert "too short for a better model" in capsys.readouterr().out
    second = build(150, trainer__precision="32").winner
    assert 140 <= machine.now <= 150
    assert events("run", "plan")[1]["start"] == f"trained/{first.folder}/model.npz"
    assert second.folder != first.folder
    assert second.finalists[0].validation_int8 >= first.finalists[0].validation_int8
    assert "Round 2" in report("run").read_text()
    third = build(200, trainer__precision="32", train__lr=50).winner
    assert (third.folder, len(third.finalists)) == (second.folder, 3)
    assert "the earlier one stays" in capsys.readouterr().out


def test_it_searches_with_time_that_the_training_leaves_over(build, machine, monkeypatch):
    monkeypatch.setattr(planning.estimates, "FEWEST_TO_CHOOSE", 10)
    monkeypatch.setattr(planning.estimates, "FEWEST_CANDIDATES", 2)
    kill_at(machine, 40)
    keys = {"train__min_steps": 0, "train__images": 1, "train__batch_size": 128}
    with pytest.raises(Killed):
        build(670, **keys)
    rungs = events("run", "rung")
    run = build(670, **keys)
    assert rungs and events("run", "rung")[: len(rungs)] == rungs
    [plan] = events("run", "plan")
    assert plan["search_until"] == 670 - FINISHING - 2 * 30 * 9  # two full trainings
    assert run.summary.scouted > 2 and run.summary.evaluated > 1
    assert events("run", "built")[0]["seconds"] == pytest.approx(670, rel=0.05)


@pytest.mark.parametrize(("keys", "trained"), [({}, 2), ({"max_time": "40s"}, 1)])
def test_a_search_that_nobody_asked_for_cannot_drop_a_start_that_learns_slowly(
    build, machine, monkeypatch, keys, trained
):
    monkeypatch.setattr(planning.estimates, "FEWEST_TO_CHOOSE", 10)
    monkeypatch.setattr(planning.estimates, "FEWEST_CANDIDATES", 2)
    score, scored = ProxyEvaluator.evaluate, []

    def misjudged(self, candidate, threads):
        scored.append(candidate.architecture)
        outcome = score(self, candidate, threads)
        return replace(outcome, accuracy=0.0 if candidate.architecture == scored[0] else 0.9)

    monkeypatch.setattr(ProxyEvaluator, "evaluate", misjudged)
    run = build(110, stopper="NoStopper", train__epochs=4, **keys)
    finalists = [one.trial for one in run.winner.finalists]
    assert (len(finalists), 0 in finalists) == (trained, trained == 2)


def test_keys_that_ask_for_a_search_or_a_length_get_it(build, capsys):
    run = build(10_000, max_evaluations=3, train__top=2, train__epochs=2, stopper="NoStopper")
    assert (run.summary.evaluated, [one.epochs for one in run.winner.finalists]) == (3, [2, 2])
    assert "max_evaluations asks for it" in capsys.readouterr().out
    with pytest.raises(HwnasError, match=r"too short for train\.epochs=50"):
        build(out="other", train__epochs=50)
    with pytest.raises(HwnasError, match=r"too short for train\.epochs=5"):
        build(out="three", train__epochs=5, train__top=3)
    with pytest.raises(HwnasError, match="too short for a proxy training"):
        build(out="proxy", trainer__max_epochs=100)


def test_other_keys_act_on_a_build_that_left_time_over(build):
    build(1000, train__epochs=1)
    assert build(1000, train__epochs=1, sure__error=0.3).card["sure"]["wanted_error"] == 0.3
    assert len(build(1000, train__epochs=2).winner.finalists) == 2


def test_a_failed_training_leaves_the_run_open_to_other_keys(build):
    with pytest.raises(HwnasError, match="training failed"):
        build(train__lr=1e30)
    assert build().card["c"]["verified"]


def test_a_folder_of_the_users_loses_nothing(build, machine):
    Path("run/descriptions").mkdir(parents=True)
    for name in ("report.html", "earlier"):
        (mine := Path("run", name)).write_text("mine")
        with pytest.raises(HwnasError, match=f"holds a {name}.*another --out"):
            build(40)
        mine.unlink()
    assert not machine.steps
    build(40)
    assert Path("run/descriptions").exists()


def test_a_slow_machine_gets_a_smaller_network(build, machine, monkeypatch):
    monkeypatch.setattr(rounds.Builder, "_carry_out", lambda *_: (_ for _ in ()).throw(Killed))
    monkeypatch.setattr(planning.estimates, "WANTED_EXAMPLES", 6000)
    widths = []
    for machine.per_mac in (0, 2e-5):
        with pytest.raises(Killed):
            build(300, out=f"run{machine.per_mac}")
        knobs = events(f"run{machine.per_mac}", "plan")[0]["knobs"]
        widths.append(sum(value for name, value in knobs.items() if "width" in name))
    assert widths[0] > widths[1]


@pytest.mark.parametrize(
    ("time", "keys", "is_long"),
    [
        (120, {}, False),
        (200, {}, True),
        (900, {"train.epochs": 8}, False),
        (900, {"train.epochs": 20}, True),
    ],
)
def test_only_a_long_training_gets_the_network_that_learns_slowly(
    build, monkeypatch, time, keys, is_long
):
    """The usual training is 50 steps, so a long one is 150. A step takes a second."""
    monkeypatch.setattr(rounds.Builder, "_carry_out", lambda *_: (_ for _ in ()).throw(Killed))
    monkeypatch.setattr(planning.estimates, "wanted_examples", lambda train: 50 * 32)
    with pytest.raises(Killed):
        build(time, **keys, train__batch_size=32, space__widths=[[16, 32, 64, 128]] * 4)
    assert (events("run", "plan")[0]["knobs"]["block_3"] == "separable") == is_long


def test_too_short_a_time_is_refused_before_any_training_and_names_enough(build, machine):
    with pytest.raises(HwnasError, match=r"--time=20s is too short .* --time=40s or more"):
        build(20)
    assert not Path("run").exists() and not machine.steps
    assert build(40).card["c"]["verified"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--time=5s"], "too short"),
        (["--time=20"], "--time must be a time with its unit"),
        (["--board=nrf5284"], "Did you mean nrf52840"),
        (["--board=rp2040", "--target.name=rp2350"], "not both"),
        (["--out=a", "--run_dir=b"], "not both"),
        (["--data.path=other"], "first argument"),
        (["--out=data.npz"], "is a file"),
        (["--from=nowhere"], "not a run folder"),
        (["--from=a", "--out=a"], "same folder"),
        (["--limits.ram_kb=0.01"], "No architecture"),
        (["--train.lr=-1"], "train.lr"),
        (["--filter.dleta=1"], "dleta"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(refusal, machine, words, message):
    assert message in refusal("build", save_digits(), *words)
    assert not machine.steps and [path.name for path in Path().iterdir()] == ["data.npz"]


def test_a_run_that_has_begun_refuses_changes_and_points_to_from(build, machine):
    kill_at(machine, 30)
    with pytest.raises(Killed):
        build(60)
    with pytest.raises(HwnasError, match="other train keys"):
        build(60, train__lr=0.1)
    assert "lr: 0.1\n" not in Path("run/config.yaml").read_text()
    with pytest.raises(HwnasError, match="planned for --time=60s"):
        build(50)
    build(60)
    with pytest.raises(HwnasError, match=r"target\.name.*--from=run"):
        build(60, board="rp2040")
    with pytest.raises(HwnasError, match="began afresh"):
        build(60, from_run=shutil.copytree("run", "copy"))
    Path("run/export/model.h").write_text("mine")
    steps = machine.steps
    with pytest.raises(HwnasError, match=r"model\.h, which hwnas did not write"):
        build(200)
    assert machine.steps == steps


def test_preparation_that_the_time_cut_short_is_made_up_in_the_next_round(build, monkeypatch):
    monkeypatch.setattr(harm, "USUAL_TRAINING_S", 30)
    monkeypatch.setattr(harm.HarmTrial, "_faults_harm", lambda *_: False)
    for time in (50, 160):
        build(time, augmentation__noise=None)
    plans = [(plan["hurried"], plan["choices"]["augmentation"]) for plan in events("run", "plan")]
    assert plans == [(True, {"noise": 0}), (False, {"noise": 10})]


def test_the_usual_teacher_is_taken_where_it_is_there_and_the_time_allows(machine, monkeypatch, capsys):  # fmt: skip
    pytest.importorskip("transformers")
    from tests.training.test_teacher import saved

    photos()
    monkeypatch.setattr(
        harm.HarmTrial, "accuracies", lambda *_: [Score(one, (), 9, 9) for one in (0.9, 0.6)]
    )
    monkeypatch.setattr(planning, "TEACHER_FROM_S", 60)
    keys = {key: value for key, value in QUICK.items() if key != "teacher"}
    monkeypatch.setattr(planning, "TEACHER", saved("dinov2"))
    assert hwnas.build("photos", time=50, overrides=keys).card["teacher"] is None
    Path("teacher/config.json").rename("aside")
    with pytest.raises(HwnasError, match=r"config\.json"):
        hwnas.build("photos", time=150, overrides=keys | {"teacher": "teacher"})
    Path("aside").rename("teacher/config.json")
    run = hwnas.build("photos", time=150, overrides=keys)
    assert run.folder == Path("runs/photos-stm32f401re")
    assert run.winner.finalists[0].teacher or run.winner.finalists[1].teacher
    assert "No teacher: it would take too much" in capsys.readouterr().out


class OwnSchedule(Classifier):
    def configure_optimizers(self):
        import torch

        optimizer = torch.optim.SGD(self.parameters(), 0.01)
        steps = int(self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def test_a_schedule_of_the_users_is_never_stretched(build, machine):
    machine.pace = 0.5
    build(60, model=OwnSchedule())
    assert len({one["epochs"] for one in events("run", "segment")}) == 1


def test_the_real_machine_builds_for_the_esp32_and_the_other_commands_read_the_run(cli):
    keys = [f"--{key}={json.dumps(value)}".replace('"', "") for key, value in QUICK.items()]
    words = save_digits(), "--board=esp32-s3", "--time=1h", "--train.epochs=2", "--out=run"
    status, output, errors = cli("build", *words, *keys)
    assert status == 0, errors
    assert "for TFLite Micro on the esp32-s3" in output and Path("run/report.html").exists()
    [plan] = events("run", "plan")
    assert np.isfinite([plan["step_seconds"], plan["finishing_seconds"]]).all()
    assert cli("train", "run", "--epochs=1")[0] == cli("export", "run")[0] == 0
    assert len(hwnas.Run("run").winner.finalists) == 2
