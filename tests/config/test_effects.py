"""Keys that act only in some circumstances, or through another key."""

from pathlib import Path

import pytest
import yaml
from filelock import FileLock

import hwnas
from hwnas import HwnasError
from hwnas.config.commands import for_fit
from hwnas.pipeline.building import rounds
from hwnas.training import Classifier
from tests.building.conftest import QUICK, build, machine  # noqa: F401
from tests.building.test_build import Killed, kill_at
from tests.config.spies import Spies
from tests.helpers import events

# ruff: noqa: F811


def settled(source, keys=None):
    return for_fit(source, keys)[0]


@pytest.mark.parametrize(
    ("file", "keys", "expected"),
    [
        ({"model": {"init_args": {"lr": 0.02}}}, {}, (None, "muon")),
        ({"model": {"init_args": {"lr": 0.01, "optimizer": "adamw"}}}, {}, (0.01, "adamw")),
        ({"train": {"lr": 0.05}}, {"model.lr": 0.01}, (0.05, "muon")),
        ({}, {"model": Classifier(0.01, optimizer="adamw")}, (0.01, "adamw")),
        ({}, {"model": Classifier()}, (None, "muon")),
    ],
)
def test_the_model_keys_that_a_user_chose_reach_the_full_training(file, keys, expected):
    Path("mine.yaml").write_text(yaml.safe_dump(file))
    train = settled("mine.yaml", keys).train
    assert (train.lr, train.optimizer) == expected


def test_typed_epochs_replace_the_configs_least_steps():
    assert settled("deploy", {"trainer.max_epochs": 2}).proxy.min_steps == 0


def test_a_built_run_takes_its_own_keys_again_and_refuses_those_that_come_too_late(
    build, machine, monkeypatch, capsys
):
    monkeypatch.setattr("gc.collect", lambda: 0)
    monkeypatch.setenv("CC", "no-compiler")
    kill_at(machine, 25)
    with pytest.raises(Killed):
        build(40)
    with pytest.raises(HwnasError, match="max_evaluations can have no effect"):
        build(40, max_evaluations=5)
    build(40)
    stored, steps = Path("run/config.yaml").read_text(), machine.steps
    with pytest.raises(HwnasError, match=r"max_time, train\.lr can act only in another round"):
        build(40, max_time="9s", train__lr=0.1)
    with FileLock("run/.lock"), pytest.raises(HwnasError, match="choose another --out"):
        build(40)
    assert Path("run/config.yaml").read_text() == stored

    Path("rate.yaml").write_text("train: {lr: 0.1}")
    for keys in ({"config": "rate.yaml"}, {"filter.delta": 0.3}):
        with pytest.raises(HwnasError, match="can have no effect: this command reads only"):
            hwnas.export("run", keys)
    with pytest.raises(HwnasError, match=r"model\.lr can have no effect.* takes train\.lr"):
        hwnas.train("run", {"model.lr": 0.003, "train.lr": 0.004})
    with pytest.raises(HwnasError, match=r"train\.top can have no effect"):
        hwnas.train("run", top=2, trial=0)
    assert machine.steps == steps
    winner = hwnas.train("run", {"config": "run/config.yaml", "model.lr": 1e-7}, epochs=1)
    assert [one.validation_int8 > 0.8 for one in winner.finalists] == [True, False]
    assert "stays the winner" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("variable", "keys", "mode", "reason"),
    [
        (None, {"stopper": "NoStopper"}, "offline", "validation has too few"),
        (None, {"wandb.mode": "auto", "stopper.delta": 0.1}, "auto", "stopper.delta asks"),
        ("online", {"config": "build", "data": "Arrays"}, "auto", "validation has too few"),
    ],
)
def test_a_build_uploads_and_searches_only_when_asked(
    build, monkeypatch, variable, keys, mode, reason
):
    monkeypatch.delenv("WANDB_MODE")
    if variable:
        monkeypatch.setenv("WANDB_MODE", variable)
    spies = Spies(monkeypatch)
    monkeypatch.setattr(rounds.Builder, "_carry_out", lambda *_: (_ for _ in ()).throw(Killed))
    with pytest.raises(Killed):
        hwnas.build("data.npz", time=100, out="run", overrides=QUICK | keys)
    assert spies.seen["wandb.mode"] == [mode]
    assert events("run", "plan")[0]["reason"].startswith(reason)
