import numpy as np
import pytest

import hwnas
from hwnas.data.augmentation import FOR_PHOTOS
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.pretrained import Pretrained
from hwnas.tasks import Classify
from hwnas.training.mirrors import unfamiliar
from tests.networks.sources import saved_source


def scenes(is_upright):
    """Two classes, whose brightness rises or falls from top to bottom in each of four bands."""
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    ramps = np.tile(np.linspace(0, 160, 8), 4), np.tile(np.linspace(160, 0, 8), 4)
    bands = np.array([ramps[label] if is_upright else np.full(32, 80 * label) for label in labels])
    images = bands[:, :, None, None] + rng.integers(40, size=(60, 32, 32, 3))
    return images.astype(np.uint8), labels


@pytest.mark.parametrize(("is_upright", "found"), [(True, ["upside_down"]), (False, [])])
def test_a_probe_finds_the_mirror_under_which_it_loses_the_classes(is_upright, found):
    validation, train = Examples.of(*scenes(is_upright)).divide(10, 0, "test")
    dataset, source = Dataset(train, validation, ("a", "b")), Pretrained(str(saved_source()))
    assert unfamiliar(["flip", "upside_down"], source, dataset, Classify()) == found


def test_it_overrules_a_tiny_network_that_has_no_skill_to_lose(monkeypatch, capsys):
    def stop(*_):
        raise hwnas.HwnasError("enough")

    monkeypatch.setattr("hwnas.training.harm.HarmTrial.safe", lambda _, names: {name: FOR_PHOTOS[name] for name in names})  # fmt: skip
    monkeypatch.setattr("hwnas.pipeline.setup.probed", lambda *_: {})
    monkeypatch.setattr("hwnas.pipeline.setup.folds", stop)
    images, labels = scenes(is_upright=True)
    np.savez("data.npz", x=images, y=labels)
    keys = {"data": "Arrays", "data.path": "data.npz", "pretrained": str(saved_source())}
    with pytest.raises(hwnas.HwnasError, match="enough"):
        hwnas.fit("build", keys | {"run_dir": "run", "max_evaluations": 1})
    assert "Off, as harmful on this data: upside_down." in capsys.readouterr().out
