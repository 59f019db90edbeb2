"""A listener of the caller's own gets typed events, and then nothing is printed."""

import pickle

import hwnas
from hwnas.events import SearchProgress, StageBegan, StageEnded, TrainingProgress, TrialEnded
from tests.building.conftest import QUICK, machine, save_digits  # noqa: F401
from tests.helpers import KNOBS, landscape


def of_kind(events, kind):
    return [event for event in events if isinstance(event, kind)]


def test_fit_and_train_tell_of_each_trial_and_each_epoch(capfd):
    events = []
    keys = {"executor": "Serial", "max_evaluations": 2, "run_dir": "run"}
    summary = hwnas.fit("smoke", keys, listener=events.append)
    winner = hwnas.train(summary, top=1, epochs=2, listener=events.append)
    assert capfd.readouterr() == ("", "")
    assert [event.number for event in of_kind(events, TrialEnded)] == [0, 1]
    assert of_kind(events, SearchProgress)[-1].best_reward == summary.best.reward
    epochs = [event for event in of_kind(events, TrainingProgress) if not event.is_fine_tuning]
    assert [(event.trial, event.epoch) for event in epochs] == [
        (winner.trial, 1),
        (winner.trial, 2),
    ]
    assert epochs[0].loss > epochs[1].loss > 0
    assert [event.result for event in of_kind(events, StageEnded)] == [summary, winner]
    assert len(pickle.loads(pickle.dumps(events))) == len(events)


def test_a_build_goes_through_its_stages(machine, capfd):  # noqa: F811
    events = []
    keys = QUICK | {"max_evaluations": 2, "stopper": "NoStopper", "train.epochs": 1}
    hwnas.build(save_digits(), time=1000, overrides=keys, listener=events.append)
    stages = [event.stage for event in of_kind(events, StageBegan | StageEnded)]
    assert stages[::2] == stages[1::2] == ["plan", "search", "train", "export"]
    assert of_kind(events, TrainingProgress)
    assert capfd.readouterr() == ("", "")


def test_a_search_of_ones_own_tells_its_listener_and_shows_no_progress_without_one(capfd):
    events = []
    hwnas.Search(KNOBS, max_proposals=3, listener=events.append).run(landscape)
    hwnas.Search(KNOBS, max_proposals=3).run(landscape)
    ended = of_kind(events, TrialEnded)
    assert [event.accuracy for event in ended] == [landscape(event.knobs) for event in ended]
    assert len(ended) == 3
    assert capfd.readouterr() == ("", "")
