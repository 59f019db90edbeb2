from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import hwnas
from hwnas import HwnasError
from hwnas.architecture import FrontEnd
from hwnas.data import Augmentation, SoundFolder
from hwnas.data.augmentation import OFF
from hwnas.data.batches import Batches, HardRows
from hwnas.data.dataset import Examples
from hwnas.data.signals.exposure import Exposure
from hwnas.data.signals.listening import events_in, leads_in
from hwnas.data.sounds import speech
from hwnas.data.sounds.kind import Sounds
from hwnas.data.sounds.voices import revoiced
from hwnas.data.splitting import holding_out
from hwnas.runs.scores import rate_interval
from hwnas.runs.threshold import Events
from hwnas.tasks import Classify
from hwnas.tasks.classify.trade_off import Background
from hwnas.training.mining import KEPT, HardNegatives
from tests.building.conftest import machine  # noqa: F401
from tests.signals.recordings import save, tone
from tests.signals.test_training import KEYS

RATE = 8000


def word(seed, seconds=0.3, before=0.1, after=0.1):
    """A low tone and then a high one, in faint noise."""
    rng = np.random.default_rng(seed)
    parts = [tone(pitch * rng.uniform(0.9, 1.1), seconds / 2) for pitch in (400, 2000)]
    samples = np.pad(np.concatenate(parts), (round(before * RATE), round(after * RATE)))
    return samples + rng.normal(0, 0.001, len(samples))


def words(folder="data/hello", count=12, **shape):
    for number in range(count):
        save(f"{folder}/{number}.wav", word(number, **shape))
    return Path(folder).parts[0]


def with_background(seconds=150, clips=30):
    rng = np.random.default_rng(0)
    save("data/background/long.wav", rng.normal(0, 0.01, RATE * seconds))
    for number in range(clips):
        save(f"data/background/{number}.wav", rng.normal(0, 0.01, RATE // 2))
    return SoundFolder(words(), window_ms=500)


@pytest.mark.parametrize(
    ("seconds", "pause", "samples"), [(0.5, 0.2, 8000), (0.5, 1.3, 8000), (1.5, 0.9, 16_000)]
)
def test_a_phrase_sets_the_window_and_gives_one_clip(seconds, pause, samples):
    words("data/hi", 4, seconds=seconds, before=pause, after=pause), words("data/ho", 4)
    train = SoundFolder("data").read().train
    assert (train.kind.length, len(train)) == (samples, 8)
    assert SoundFolder("data", window_ms=900).read().train.kind.length == 7200


def test_steady_sound_sets_no_window_and_cannot_stand_alone():
    for number in range(4):
        save(f"data/fan/{number}.wav", np.random.default_rng(number).normal(0, 0.1, 14_000))
        save(f"loose/{('yes', 'no')[number % 2]}_{number}.wav", word(number))
    with pytest.raises(HwnasError, match="two classes"):
        SoundFolder("data").read()
    assert SoundFolder(words(count=4)).read().train.kind.length == RATE
    hum = np.random.default_rng(9).normal(0, 0.01, 6 * RATE)
    hum[9000:9320] *= 10  # a click, which is no phrase
    save("data/fan/click.wav", hum)
    assert sum("click" in name for name in SoundFolder("data").read().names) == 6
    save("loose/yes_5.wav", word(5)), save("loose/no_6.wav", word(6))
    with pytest.raises(HwnasError, match="in class folders"):
        SoundFolder("loose").read()


def test_a_long_recording_among_short_ones_gives_each_split_its_share():
    data = with_background()
    held = [holding_out.held(data.dataset), data.test_split]
    assert held[0].kind.mined(held[0]).sum() >= 60  # of its 300 windows
    starts = np.sort(np.concatenate([one.spans[:, 0] for one in (*held, data.dataset.train)]))
    assert np.diff(starts).min() >= 4000
    exposure = Exposure(np.zeros(9, int), 1, held[1].subset(held[1].labels == 1))
    assert "steady sound" in exposure.caveats[0] and "same recordings" in exposure.caveats[1]


def test_a_trimmed_copy_stays_with_its_original():
    words("data/hi", 6), words("data/ho", 6, seconds=0.4)
    save("data/hi/trimmed.wav", word(2)[333:-555] + 0.01 * 32768 // 1 / 32768)
    source = SoundFolder("data").read()
    pairs = [{source.names[a], source.names[b]} for a, b in source.copies.T if a != b]
    assert pairs == [{"hi/2.wav", "hi/trimmed.wav"}]


def test_batches_have_their_share_of_words_and_of_hard_negatives():
    dataset = with_background(seconds=400).dataset
    train, hard = dataset.train, HardRows(dataset.kind.mined(dataset.train))
    loudness = train.images().sum((1, 2, 3), dtype=np.int64)

    class Fooled(torch.nn.Module):
        device = "cpu"

        def forward(self, images):
            return images.mean((1, 2, 3))[:, None] * torch.tensor([1, 0])

    miner = HardNegatives(dataset, hard, 0)
    miner.on_train_batch_end(SimpleNamespace(global_step=50), module := Fooled())
    worst = np.sort(loudness[hard.is_open])[-KEPT:]
    assert module.training and np.array_equal(np.sort(loudness[hard.rows]), worst)
    batches = [*Batches(dataset, train, 64, Augmentation(**OFF), hard=hard)]
    assert all(abs((batch.labels == 0).float().mean() - 0.25) < 0.04 for batch in batches)
    drawn = np.searchsorted(train.indices, np.concatenate([batch.indices for batch in batches]))
    assert 0.25 < np.isin(drawn[hard.is_open[drawn]], hard.rows).mean() < 0.5  # 0.12 by chance


def test_made_up_clips_only_replace_quiet_ones(monkeypatch):
    monkeypatch.setattr(speech, "spoken", lambda rate: np.zeros((RATE, 1), np.int16))
    train = with_background(seconds=2).dataset.train
    rows, stored = np.arange(len(train)), train.images()
    for key in ("babble", "speech", "decoys"):
        changes = Augmentation(**OFF | {key: 1.0})
        made = train.kind.varied(train, rows, changes, np.random.default_rng(0))
        assert np.array_equal((made == stored).all((1, 2, 3)), train.labels == 0), key
    given = {"speech": None, "babble": None, "decoys": 0.8}
    assert "background" not in train.kind.usual
    assert train.kind.untried(given, lambda seconds: False)["babble"] == 0.2
    with pytest.raises(HwnasError, match="is for wake words"):
        Sounds.require_fit(Sounds(train.kind.front_ends, stored), changes, 1)


def test_another_voice_is_the_same_sound_nearby():
    front_end, rng = FrontEnd(RATE, 4000, 1, 256, 160, 40), np.random.default_rng(0)
    levels = np.full((200, front_end.frames, 40), -100, np.int8)
    levels[:, 11:13, 20] = 100
    assert np.array_equal(revoiced(levels, front_end, 0, rng), levels)
    changed = revoiced(levels, front_end, 1, rng)
    frames, bands = np.divmod(changed.reshape(200, -1).argmax(1), 40)
    assert abs(frames - 11.5).max() < 3 and {*bands} <= {*range(17, 24)} and bands.std() > 0.7
    assert changed[:, 15].max() > 40 and changed[:, :8].max() < -40  # an echo only follows


def test_quiet_classes_are_one_to_the_score_and_the_loss():
    kind = Sounds([FrontEnd(RATE, 4000, 1, 256, 160, 40)], np.zeros((1, 1)), quiet=[0, 2])
    examples = replace(Examples.of(np.zeros((4, 1, 1, 1)), [0, 2, 2, 1]), origin=kind)
    chances = np.array([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1], [0.1, 0.8, 0.1], [0.2, 0.5, 0.3]])
    assert Classify().score(np.log(chances), examples, True).accuracy == pytest.approx(5 / 6)
    settings = SimpleNamespace(class_weights=None, label_smoothing=0.0, quiet=kind.quiet)
    settings.quiet_draws = 3
    thrice = Classify().loss(torch.tensor(chances / [3, 1, 3]).log(), torch.tensor([0, 2, 2, 1]), settings)  # fmt: skip
    settings.quiet_draws = None
    loss = Classify().loss(torch.tensor(chances).log(), torch.tensor(examples.labels), settings)
    naming = -np.log([0.1 / 0.8, 0.1 / 0.7, 0.1 / 0.2]).sum() / 4
    assert loss.item() == pytest.approx(-np.log([0.8, 0.7, 0.2, 0.5]).mean() + 0.05 * naming)
    assert thrice.item() == pytest.approx(loss.item())


def test_the_curve_counts_the_alarms_of_the_whole_stream():
    rng, rules = np.random.default_rng(0), Events(0, 1, 2, 2, [0], 1.0)
    logits = rng.normal([25, 0, 0], 20, (600, 3)).round().astype(np.int64)
    alarms, leads = Background([logits], None, rules).alarms, leads_in(logits)
    for margin in range(40):
        expected = [event.peak for event in events_in(leads, replace(rules, margin=margin))]
        assert alarms[margin].tolist() == expected
    assert len(alarms[5]) > 10


def test_the_interval_holds_the_rate_of_alarms_that_cluster():
    """A tenth of 60 speakers raise all of 30 alarms an hour."""
    rng, exposure, held = np.random.default_rng(0), Exposure(np.arange(60), 1.0, None), []
    for _ in range(300):
        alarms = np.repeat(np.arange(60), rng.poisson(5 * (rng.random(60) < 0.1)))
        intervals = exposure.interval(alarms), rate_interval(len(alarms), 1)
        held.append([low <= 30 <= high for low, high in intervals])
    assert np.mean(held, 0)[0] > 0.93 and np.mean(held, 0)[1] < 0.7


def test_a_word_alone_is_enough_to_begin(machine, capsys):  # noqa: F811
    keys = KEYS | {"data.window_ms": 500} | {f"augmentation.{k}": 0.1 for k in Sounds.USUAL}
    run = hwnas.build(words("hello", 20), "nrf52840", 120, "run", keys)
    assert run.card["classes"] == ["hello", "nothing"] and run.card["c"]["verified"]
    events = run.card["sure"]["events"]
    assert not run.card["sure"]["guaranteed"] and "made up" in run.card["test_basis"]
    assert events["interval"] is None and "made-up sounds" in events["promise"]
    assert "decoys 0.2, voice 1" in capsys.readouterr().out

    for number in range(50, 70):
        save(f"new/hello/{number}.wav", word(number))
    save("new/background/a.wav", np.random.default_rng(1).normal(0, 0.01, RATE * 20))
    for number in range(20):
        save(f"again/hello/{number}.wav", word(number)[333:])
    assert hwnas.evaluate(run, "again").left_out == 17  # all but the run's test examples
    found = hwnas.evaluate(run, "new", {"sure.misses": 0.1}, calibrate=True)
    assert found.misses["events"] == 20 and found.misses["share"] < 0.5
    assert any("1 recording" in text for text in found.false_alarms["caveats"])
    events = found.promise["events"]
    assert events["margin"] == sorted(events["peaks"])[1] and "made-up" not in events["promise"]
    [point] = [one for one in events["curve"] if one["margin"] == events["margin"]]
    assert hwnas.export(run).card["c"]["verified"]
    row = f"{{{point['margin']}, {point['misses']}f, {point['per_hour']}f}}"
    assert row in Path("run/export/c/model.h").read_text()
