from dataclasses import replace

import numpy as np
import pytest

from hwnas.config.resolved import Config
from hwnas.config.settings import Settings
from hwnas.data import Augmentation, SensorFolder, SoundFolder
from hwnas.data.batches import Batches
from hwnas.events import listening
from hwnas.pipeline.preparing import Preparation
from hwnas.runs.events import Chosen, Header
from hwnas.tasks import Classify
from hwnas.tracking.terminal import Terminal
from hwnas.training import harm, tiny
from hwnas.training.erasure import confusion, erased_pairs
from tests.signals.recordings import motion, motions, save, save_log, tone


@pytest.fixture(autouse=True)
def shorter(monkeypatch):
    monkeypatch.setattr(tiny, "STEPS", 80)


def at_paces(*paces):
    rng = np.random.default_rng(0)
    for label, pace in enumerate(paces):
        for take in range(6):
            own = motion(pace * rng.uniform(0.98, 1.02), seed=10 * label + take)
            save_log(f"paces/{label}/{take}.csv", own)
    return SensorFolder("paces").dataset


def changed(dataset, has_time=lambda seconds: True):
    """The amounts that the trial does not leave as usual."""
    usual = dataset.kind.usual
    found = harm.HarmTrial(Classify(), dataset, None, has_time).safe(usual)
    return {name: amount for name, amount in found.items() if amount != usual[name]}


def test_two_of_four_sounds_that_differ_by_loudness_alone_keep_it():
    rng = np.random.default_rng(0)
    for label, (pitch, level) in enumerate([(300, 0.1), (300, 0.2), (900, 0.1), (2700, 0.1)]):
        for take in range(10):
            own = tone(pitch * rng.uniform(0.9, 1.1), level=level * rng.uniform(0.95, 1.05))
            save(f"hums/{label}/{take}.wav", own + rng.normal(0, 0.01 * level, len(own)))
    found = changed(SoundFolder("hums", window_ms=200).dataset)
    assert found["gain"] < 6 and not found.keys() & {"shift", "stretch", "masking"}


def test_motions_that_differ_by_speed_alone_keep_it():
    found = changed(at_paces(3, 3.5))
    assert [*found] == ["stretch"] and found["stretch"] < 0.08


def test_motions_that_differ_plainly_take_every_change():
    assert changed(at_paces(1, 4)) == {}


@pytest.mark.parametrize("answers", [0, 1])
def test_a_change_that_the_time_does_not_reach_stays_off(answers):
    dataset, replies = at_paces(3, 3.5), iter([True] * answers)
    found = changed(dataset, lambda seconds: next(replies, False))
    assert found == dict.fromkeys(dataset.kind.usual, 0)


@pytest.mark.parametrize("gain", [0, 0.01])
def test_small_batches_are_filled_up_and_an_epoch_still_shows_every_example(gain):
    dataset = at_paces(1, 4)
    train, changes = dataset.train, Augmentation(0, stretch=0, gain=gain, background=0)
    batches = [*Batches(dataset, train, 4, changes, least=12)]
    assert len(batches) == -(-len(train) // 4)
    assert {index for batch in batches for index in batch.indices.tolist()} == {*train.indices}
    for batch in batches:
        rows = np.searchsorted(train.indices, batch.indices.numpy())
        levels = batch.images.permute(0, 2, 3, 1).numpy() * dataset.scale
        assert len({*rows}) == 12 and abs(levels - train.images(rows)).max() <= 1
        assert batch.labels.tolist() == train.labels[rows].tolist()


def test_confusion_by_hand():
    chances = np.array([[0.6, 0.4, 0], [1, 0, 0], [0.1, 0.6, 0.3]])
    wanted = [[0, 0.15, 0], [0.15, 0, 0.15], [0, 0.15, 0]]
    np.testing.assert_allclose(confusion(chances, np.array([0, 0, 1])), wanted)


@pytest.mark.parametrize(
    ("usual", "caused", "left", "erased"),
    [
        (0, 0.3, 0.3, True),
        (0, 0.05, 0.05, True),
        (0, 0.3, 0.05, False),  # training cures it
        (0, 0, 0.3, False),  # another change is to blame
        (0.2, 0.3, 0.4, False),  # the network errs anyway
    ],
)
def test_only_lasting_confusion_that_a_change_causes_counts(usual, caused, left, erased):
    pairs = (value * (1 - np.eye(2)) for value in (usual, caused, left))
    assert erased_pairs(*pairs, slack=0.02).any() == erased


@pytest.mark.parametrize(
    ("own", "others", "erased"), [(0.15, 0.01, False), (0.15, 0, True), (0.4, 0.01, True)]
)
def test_a_pair_must_stand_out_from_the_errors_of_an_underfitted_network(own, others, erased):
    pair = np.zeros((10, 10))
    pair[6, 8] = pair[8, 6] = 1
    left = np.where(pair, own, others * (1 - np.eye(10)))
    assert (erased_pairs(0 * pair, own * pair, left, slack=0.12) == erased * pair).all()


@pytest.fixture
def prepare(monkeypatch):
    """With a trial that finds harm in speed and tilt."""

    def safe(trial, names):
        return {name: 0.0 if name in ("stretch", "rotation") else 0.25 for name in names}

    monkeypatch.setattr(harm.HarmTrial, "safe", safe)
    data = SensorFolder(motions())

    def run(known, release=None, **keys):
        begun = release and Header([], [], {}, None, None, 0, 0, 0, 0, hwnas=release)
        keys = {f"augmentation.{key}": value for key, value in keys.items()}
        config = Config(None, keys | {"cache_dir": None}, begun)
        with listening(Terminal()):
            return Preparation(Settings.of(config), data, Chosen(augmentation=known)).for_search()

    return run


def test_a_plain_fit_tries_its_nulls_and_a_resume_keeps_what_it_chose(prepare, capsys):
    ready = prepare({}, gain=1)
    assert ready.chosen.augmentation == {"shift": 0.25, "stretch": 0, "background": 0.25}
    assert ready.recipe.augmentation == Augmentation(0.25, stretch=0, gain=1, background=0.25)
    assert "harmful on this data: stretch." in capsys.readouterr().out
    known = {"shift": 0.1, "stretch": 0.15, "gain": 0, "background": 0.5}
    assert prepare(known, "0.6.0").recipe.augmentation == Augmentation(**known)


def test_a_run_of_0_5_0_keeps_its_amounts_but_a_build_from_it_is_tried(prepare):
    ready = prepare({"rotation": 20.0}, "0.5.0", rotation=None)
    assert ready.recipe.augmentation == replace(Augmentation(), rotation=20.0)
    assert ready.chosen.augmentation == {"rotation": 20.0}
    heir = prepare({"rotation": 20.0}, rotation=None).recipe.augmentation
    assert (heir.rotation, heir.stretch) == (0, 0)
