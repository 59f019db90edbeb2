from dataclasses import replace

import numpy as np
import pytest
import torch

from hwnas import HwnasError
from hwnas.architecture import Shape
from hwnas.data import Augmentation
from hwnas.data.arrays.kind import Values
from hwnas.data.augmentation import FOR_PHOTOS
from hwnas.data.batches import CLUTTER_WEIGHT, Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.distortions import blurred, framings, lit, reframed
from hwnas.data.pictures.clutter import clutter
from hwnas.data.pictures.kind import Pictures
from hwnas.data.splitting import holding_out


def dataset_of(images, **more):
    split = replace(Examples.of(images, np.arange(len(images)) % 2), **more)
    return Dataset(split, split, ("a", "b"))


def first_batch(dataset, augmentation, seed=0, **more):
    return next(iter(Batches(dataset, dataset.train, 64, augmentation, seed, **more)))


def test_the_distortions_by_hand():
    image = torch.arange(16.0).view(1, 1, 4, 4)

    def view(zoom, degrees, centre):
        matrices = framings(np.array([zoom]), np.array([degrees]), np.array([centre]), 1)
        return reframed(image, torch.from_numpy(matrices).float(), 4, 4)

    assert torch.allclose(view(1, 90, (0, 0)), image.rot90(1, (2, 3)), atol=1e-5)
    assert view(2, 0, (0, 0))[0, 0, 0].tolist() == [3.75, 4.25, 4.75, 5.25]
    assert lit(torch.full((1, 3, 1, 1), 200.0), np.array([[0.5, 1, 2]])).flatten().tolist() == [100, 200, 255]  # fmt: skip
    point = torch.zeros(1, 1, 21, 21).index_put_([torch.tensor(i) for i in (0, 0, 10, 10)], torch.tensor(1.0))  # fmt: skip
    assert float(blurred(point, 1).max()) == pytest.approx(1 / (2 * np.pi), rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_a_teachers_map_moves_and_mixes_as_its_picture_does(seed):
    """Each picture is a smooth bump, and its map is that same picture."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:24, :40]
    rows, columns = rng.uniform((8, 12), (16, 28), (48, 2)).T[..., None, None]
    images = (255 * np.exp(-((y - rows) ** 2 + (x - columns) ** 2) / 10)).astype(np.uint8)
    dataset = dataset_of(images[..., None], maps=images[:, None].astype(np.float16))
    pool = replace(dataset.train, beliefs=np.full((48, 2), 0.5, np.float32))
    changes = Augmentation(0.1, True, True, crop=0.3, rotation=30, mixing=1, clutter=0.2)
    batch = first_batch(replace(dataset, unlabelled=pool), changes, seed, unlabelled=10)
    pictures = 128 * torch.cat([batch.images, batch.extras.images[:10]])
    assert (pictures - batch.extras.maps)[..., 6:-6, 8:-8].abs().max() < 6  # they pad differently
    assert (pictures[:48] - torch.from_numpy(images[batch.indices, None])).abs().max() > 100
    assert batch.extras.beliefs.sum(1).tolist() == [1] * 10 + [CLUTTER_WEIGHT] * 12


def test_mixing_ends_before_the_last_quarter():
    dataset = dataset_of(np.zeros((8, 2, 2, 1), np.uint8))
    batches = Batches(dataset, dataset.train, 8, Augmentation(mixing=1), steps=8)
    assert [next(iter(batches)).extras.mixed > 0 for _ in range(8)] == [True] * 6 + [False] * 2


def test_light_and_white_balance_stay_in_their_ranges():
    dataset = dataset_of(np.full((64, 2, 2, 3), 128, np.uint8))
    gains = first_batch(dataset, Augmentation(0, light=0.4)).images[:, :, 0, 0]
    assert 0.6 <= gains.min() < 0.7 and 1.3 < gains.max() <= 1.4
    assert gains.std(1).max() == 0 and 8 < (gains[:, 0] == 1).sum() < 32
    red, green, blue = first_batch(dataset, Augmentation(0, white_balance=0.1)).images[..., 0, 0].T
    assert (green - 1).abs().max() <= 0.0201 and (red - 1).abs().max() > 0.08
    assert np.corrcoef(red, blue)[0, 1] < -0.9


@pytest.mark.parametrize("shape", [(1, 1, 1), (8, 8, 1), (5, 30, 3), (6, 4, 4)])
@pytest.mark.parametrize("count", [1, 3, 9])
def test_every_change_takes_any_shape_and_batch_and_repeats(shape, count):
    images = np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8)
    changes = Augmentation(**{**FOR_PHOTOS, "white_balance": 0.1 * (shape[2] == 3)})
    first, second = (first_batch(dataset_of(images), changes) for _ in range(2))
    assert first.images.shape == (count, shape[2], *shape[:2])
    assert torch.equal(first.images, second.images)
    assert 0 <= first.images.min() <= first.images.max() <= 255.01 / 128


def test_clutter_holds_blank_frames_of_every_brightness_and_busy_scenes():
    stock = clutter(Shape(16, 16, 3)).astype(float)
    contrast = stock.std(axis=(1, 2)).max(axis=1)
    blanks = stock[contrast < 2].mean(axis=(1, 2, 3))
    assert blanks.min() < 10 and blanks.max() > 245 and np.mean(contrast > 15) > 0.6


@pytest.mark.parametrize(
    ("keys", "pictures", "channels", "cause"),
    [
        ({"light": 2}, True, 3, "augmentation.light must lie"),
        ({"blur": 1}, False, 1, "Arrays of values take no augmentation.blur"),
        ({"gain": 3}, True, 3, "Pictures take no augmentation.gain"),
        ({"white_balance": 0.1}, True, 1, "needs red, green and blue"),
    ],
)
def test_a_change_that_cannot_apply_is_refused(keys, pictures, channels, cause):
    with pytest.raises(HwnasError, match=cause):
        (Pictures() if pictures else Values()).require_fit(Augmentation(**keys), channels)


@pytest.mark.parametrize("given", [False, True], ids=["carved", "given"])
def test_the_held_out_half_is_seen_by_neither_the_search_nor_the_training(given):
    images = np.arange(400, dtype=np.float32).reshape(-1, 1, 1, 1)
    whole = replace(Examples.of(images, np.arange(400) // 2 % 2), groups=np.arange(400) // 2)
    train, validation = whole.subset(whole.rows < 200), whole.subset(whole.rows >= 200)
    if given:
        train = Examples.of(images[:200], train.labels)
        validation = replace(Examples.of(images[200:], validation.labels), groups=validation.groups)
    dataset = Dataset(train, validation, ("a", "b"))
    search, training = holding_out.for_search(dataset), holding_out.for_training(dataset)
    chose, learned, held = (
        set(split.images().ravel().astype(int) // 2)
        for split in (search.validation, training.train, training.validation)
    )
    assert (len(chose), len(learned), len(held)) == (50, 150, 50)
    assert chose < learned and not held & learned
    assert training.train.indices.tolist() == training.train.images().ravel().tolist()


def test_a_class_with_one_validation_image_does_not_undo_the_holding_out():
    dataset = dataset_of(np.zeros((101, 1, 1, 1), np.uint8), labels=np.r_[np.arange(100) % 2, 2])
    seen, held = (f(dataset).validation.rows for f in (holding_out.for_search, holding_out.for_training))  # fmt: skip
    assert (len(seen), len(held)) == (51, 50) and not set(seen) & set(held)


def test_too_few_to_hold_out_are_all_searched_on():
    dataset = dataset_of(np.zeros((40, 1, 1, 1), np.uint8))
    assert len(holding_out.for_search(dataset).validation) == 40
    assert len(holding_out.for_training(dataset).validation) == 20
    tiny = dataset_of(np.zeros((2, 1, 1, 1), np.uint8))
    assert holding_out.for_training(tiny) is tiny
