"""Locate's decoding, matching, targets, probe and promise, against values worked out otherwise."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hwnas.architecture import Architecture, Backbone, Block, Shape, TaskShape
from hwnas.architecture.graph import lower, macs
from hwnas.backends.integer_model import Affine
from hwnas.data.augmentation import FOR_PHOTOS, Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Examples, make_dataset
from hwnas.data.objects.labelling import Objects
from hwnas.data.splitting.splits import Source
from hwnas.runs.scores import interval_of
from hwnas.spaces import Edge
from hwnas.spaces.transfer import Transfer
from hwnas.support.errors import HwnasError
from hwnas.tasks import Locate, Sure
from hwnas.tasks.locate.decoding import Grid, Peaks, confidence_at, output_at
from hwnas.tasks.locate.heat_maps import heat_maps
from hwnas.tasks.locate.matching import Matches
from hwnas.tasks.locate.promise import Basis, calibrated, missed_shares

NOTHING, OUTPUT = [-1, 0, 0, 0, 0], Affine(0.02, -128)


def dataset_of(images, targets, classes=1):
    examples = Examples.of(images, np.zeros(len(images)), np.asarray(targets, np.float32))
    examples = Objects().applied(Source((), examples)).train
    return make_dataset(examples, examples, tuple("abc"[:classes]))


def blank(targets, classes=1, side=96):
    return dataset_of(np.zeros((len(targets), side, side, 3), np.uint8), targets, classes)


def test_a_coarse_map_is_split_into_cells_and_the_input_suits_its_stride():
    task = TaskShape(Shape(120, 160, 3), 3, "grid", cells=24).scaled(96)
    assert task.input_shape == (64, 96, 3)
    for strides, shape in {2: (16, 24, 3), 3: (8, 12, 12), 4: (4, 6, 48), 5: (2, 3, 48)}.items():
        architecture = Architecture((Block("plain", 4, stride=2),) * strides, task)
        assert lower(architecture)[-1].shape == shape
        assert Architecture.from_data(architecture.as_data()) == architecture
    space, rng = Edge().for_task(task := replace(task, cells=36), True), np.random.default_rng(0)
    for _ in range(10):
        _, width, channels = lower(space.architecture(space.sample(rng), task))[-1].shape
        assert width * (channels // 3) ** 0.5 >= 32


def test_a_cut_whose_map_is_too_coarse_for_the_grid_promises_less():
    source = Backbone("net", "net#0", (Block("plain", 4, stride=2),) * 5)
    task = TaskShape(Shape(96, 96, 3), 1, "grid", cells=24)
    space = Transfer(Edge(resolutions=[96]), [source], task)
    listed = space.shortlist(lambda knobs: "blocks" in knobs)
    sizes = np.array([macs(space.architecture(one.knobs, task)) for one in listed])
    beside_size = [one.promise for one in listed] - 0.12 * np.log(sizes / 20e6)
    assert beside_size == pytest.approx([0, 0, 0, 0.3 * np.log(12 / 24)])


def test_a_peak_lies_at_the_top_of_its_parabola_and_a_plateau_is_one_object():
    grid = Grid(6, 8, 2, [[1, 1], [2, 1]], exclusive=False)
    rows, columns = np.mgrid[:6, :8] + 0.5
    heat = np.stack([5 - (columns - 2.8) ** 2 - (rows - 3.3) ** 2, np.full((6, 8), -9.0)], -1)
    heat[1:3, 3:6, 1] = 2
    heat[1, 7, 1] = 1  # within the second class's reach
    outputs = grid.outputs(heat[None])
    assert outputs.shape == (1, 3, 4, 8) and outputs[0, 1, 1, 2 * 2] == heat[3, 2, 0]
    peaks = grid.peaks(outputs, 0)
    assert peaks.labels.tolist() == [0, 1]
    np.testing.assert_allclose(peaks.places * [8, 6], [[2.8, 3.3], [4, 2]])
    assert replace(grid, exclusive=True).peaks(outputs, 0).labels.tolist() == [0]


def test_a_match_is_one_to_one_of_one_class_and_inside_the_box():
    targets = np.array([[[0, 0.3, 0.5, 0.4, 0.2], [0, 0.5, 0.5, 0.4, 0.2], [1, 0.9, 0.9, 0, 0]]])
    found = [(0, 0.42, 0.5), (0, 0.45, 0.5), (0, 0.3, 0.5), (0, 0.9, 0.9), (1, 0.9, 0.96), (1, 0.86, 0.9)]  # fmt: skip
    labels, outputs = np.array(found)[:, 0].astype(int), np.arange(6.0)[::-1]
    matches = Matches.of(Peaks(0 * labels, labels, np.array(found)[:, 1:], outputs), targets, 0.05)
    assert matches.taken.tolist() == [1, 0, -1, -1, -1, 2]
    assert np.ravel(matches.counts(2.5)).tolist() == [2, 3, 3]
    assert matches.best_threshold(-1) == 3.5


def test_the_score_is_f1_at_the_promised_threshold_and_groups_are_its_draws():
    dataset = blank([[[0, 0.3, 0.3, 0.3, 0.3]]] * 8)
    task, outputs = Locate().fitted(dataset), np.full((8, 6, 6, 1), -9.0)
    outputs[:, 1, 1, 0], outputs[:2, 5, 5, 0] = [4] * 6 + [2] * 2, 3
    examples = replace(dataset.train, groups=np.arange(8) // 2)
    assert task.score(outputs, examples, False).accuracy == pytest.approx(16 / 18, abs=1e-6)
    score = task.promised({"output": 2.5}).score(outputs, examples, False)
    assert score.accuracy == 12 / 16 and score.groups == 4
    assert score.interval == interval_of(0.75, 16**2 / (6**2 + 4**2 + 4**2 + 2**2))


def test_targets_move_with_the_pictures_and_no_object_is_left_without_one():
    rng, images = np.random.default_rng(0), np.zeros((200, 40, 56, 1), np.uint8)
    corners = rng.integers(0, [52, 36], (200, 2))
    for image, (x, y) in zip(images, corners, strict=True):
        image[y : y + 5, x : x + 5] = 255
    targets = np.c_[np.zeros(200), (corners + 2.5) / [56, 40], np.full((200, 2), 5) / [56, 40]]
    dataset = dataset_of(images, targets[:, None])
    changes = Augmentation(0.25, flip=True, upside_down=True, crop=0.5, rotation=20)
    [batch] = map(Locate().presented, Batches(dataset, dataset.train, 200, changes))
    light, (labels, x, y, width, height) = batch.images[:, 0] * 128 / 255, batch.targets[:, 0].T
    areas, is_kept = light.sum((1, 2)), labels == 0
    assert 20 < (~is_kept).sum() < 100
    assert areas[~is_kept].quantile(0.9) < 6 and areas[is_kept].min() > 2
    for axis, centres, side in ((1, x, 56), (2, y, 40)):
        seen = light.sum(axis) @ (torch.arange(side) + 0.5) / areas
        assert (seen - side * centres)[is_kept].abs().max() < 1.3
        assert (seen - side * centres)[is_kept].abs().median() < 0.1
    assert (areas / (width * height * 56 * 40))[is_kept].median() == pytest.approx(1, abs=0.02)


def test_a_heat_map_is_the_highest_of_its_objects_gaussians(monkeypatch):
    monkeypatch.setattr("hwnas.tasks.locate.heat_maps.CHUNK_VALUES", 100)
    targets = [[NOTHING] * 2, [[1, 0.25, 0.5, 0.6, 0.0001], [1, 0.75, 0.5, 0, 0]]]
    heat = heat_maps(torch.tensor(targets), Grid(5, 10, 1, [[1, 1]] * 2, True), radius=0.05)
    assert heat[0].max() == heat[1, ..., 0].max() == 0
    wide, point = (np.exp(-0.5 * ((np.arange(10) - at) / s) ** 2) for at, s in ((2, 1), (7, 0.5)))
    np.testing.assert_allclose(heat[1, 2, :, 1], np.maximum(wide, point), atol=1e-6)


def test_the_probe_finds_what_features_show_and_leaves_each_group_out():
    rng = np.random.default_rng(0)
    places = (rng.integers(8, size=(48, 1, 2)) + 0.5) / 8
    dataset = blank(np.dstack([np.zeros((48, 1)), places, np.full((48, 1, 2), 0.15)]))
    task, examples = Locate(cells=8).fitted(dataset), dataset.train
    grid = task.grid((4, 4, 4))
    shown = grid.outputs(heat_maps(torch.from_numpy(examples.targets), grid, 0)).numpy()
    features = np.concatenate([5 + 9 * shown, rng.normal(size=(48, 4, 4, 3))], -1)
    probe = task.probe(features, examples, dataset)
    for outputs in (probe.left_out, features @ probe.weight.T + probe.bias):
        assert (
            task.promised({"output": output_at(0.3)}).score(outputs, examples, False).accuracy == 1
        )
    twice = replace(examples.subset(np.arange(48) // 2), groups=np.arange(48) // 2)
    noise = rng.normal(size=(24, 4, 4, 400)).repeat(2, 0)
    assert task.merit(task.probe(noise, twice, dataset).left_out, twice, False) < 0.2


def test_the_grid_follows_the_objects_sizes_and_neighbours():
    def fitted(size, gap, other=0, **keys):
        rows = [[0, 0.1, 0.5, size, size], [other, 0.1 + gap, 0.5, size, size]]
        return Locate(**keys).fitted(blank([rows] * 5, other + 1))

    assert [fitted(*one).cells for one in ((0.5, 0.8), (0.05, 0.8), (0.2, 0.1))] == [6, 30, 20]
    assert [fitted(0.2, gap).spacing for gap in (0.8, 0.1)] == [[[0.08] * 2], [[0.07] * 2]]
    assert [fitted(0.2, gap, other=1).exclusive for gap in (0.8, 0.01)] == [True, False]
    assert (fitted(0, 0.06).radius, fitted(0, 0.06, radius=0.1, cells=9).cells) == (0.03, 9)
    small = blank([[[2, 0.5, 0.5, 0.05, 0.05]]], 3)
    later = fitted(0, 0.5, exclusive=False).fitted(small)
    assert (later.cells, later.radius, len(later.spacing), later.exclusive) == (30, 0, 3, False)
    with pytest.raises(HwnasError, match=r"task\.radius is for points"):
        fitted(0.2, 0.5, radius=0.1)
    with pytest.raises(HwnasError, match="a pair for each of the 3 classes"):
        Locate(spacing=[[0.1, 0.1]]).fitted(small)
    with pytest.raises(HwnasError, match="No validation picture has an object"):
        Locate().require_fit(blank([[NOTHING]]), Sure())
    with pytest.raises(HwnasError, match="No training picture has an object"):
        Locate().fitted(blank([[NOTHING]]))


@pytest.mark.parametrize(
    ("ways", "labels", "flips"), [((1, -1), (0, 1), False), ((1, 1), (0, 0), False), ((1, -1), (0, 0), True)]
)  # fmt: skip
def test_pictures_are_mirrored_only_where_direction_says_nothing(ways, labels, flips):
    rng, (rows, columns) = np.random.default_rng(0), abs(np.mgrid[:16, :16] - [[[7.5]], [[0]]])
    arrows = np.array([(rows < columns / 2)[:, ::way] for way in ways] * 20)
    images = (150 * arrows + rng.integers(80, size=arrows.shape)).astype(np.uint8)[..., None]
    dataset = dataset_of(images, [[[k, 0.5, 0.5, 1, 1]] for k in labels] * 20, max(labels) + 1)
    changes = Locate().fitted(dataset).safe_changes(FOR_PHOTOS, dataset)
    assert (changes["flip"], changes["upside_down"], changes["crop"]) == (flips, True, 0.1)


def scored(rng, pictures, unseen=0.0):
    """Each picture's objects are about as hard as each other, and extras lie among the hard ones."""
    counts = rng.integers(0, 6, pictures)
    owners, rows = np.nonzero(np.arange(5) < counts[:, None])
    outputs = rng.normal(4, 1, pictures)[owners] + rng.normal(0, 0.4, len(owners))
    outputs[rng.random(len(owners)) < unseen] = -5
    extras = rng.integers(pictures, size=4 * pictures)
    targets = np.where((np.arange(5) < counts[:, None])[..., None], 0.0, NOTHING)
    owners, taken = np.r_[owners, extras], np.r_[rows, -np.ones(len(extras), int)]
    outputs = np.r_[outputs, rng.normal(2.3, 0.6, len(extras))]
    return Matches(Peaks(owners, 0 * owners, np.zeros((len(owners), 2)), outputs), targets, taken)


@pytest.mark.parametrize(("pictures", "unseen"), [(60, 0), (60, 0.2), (6, 0)])
def test_the_promise_holds_over_200_random_splits(pictures, unseen):
    rng, found = np.random.default_rng(0), []
    matches = scored(rng, 1000, unseen)
    for _ in range(200):
        first = rng.permutation(1000) < pictures
        promise = calibrated(matches.subset(first), np.arange(pictures), OUTPUT, Sure(), Basis())
        hits, _, true = matches.subset(~first).counts(promise["output"])
        missed = 1 - np.mean(hits[true > 0] / true[true > 0])
        found.append([promise["error"], missed, missed <= promise["confident_error"]])
    promised, missed, held = np.mean(found, 0)
    assert missed <= promised and held >= 0.9
    if pictures == 6:
        assert "needs at least 9 of them" in promise["promise"]
    elif unseen:
        assert 0.2 < promised < 0.27 and "needs a better model" in promise["promise"]
    else:
        assert promised == pytest.approx(0.1, abs=0.002) and missed > 0.06


def test_copies_of_one_picture_are_one_draw_and_no_object_is_missed_in_vain():
    matches = scored(np.random.default_rng(0), 200)
    few = calibrated(matches, np.arange(200) % 4, OUTPUT, Sure(), Basis())
    assert few["error"] >= 0.2 and "4 groups of held-out pictures" in few["promise"]
    lax = calibrated(matches, np.arange(200), OUTPUT, Sure(0.9), Basis(held_out=False))
    assert lax["output"] == pytest.approx(matches.best_threshold(0), abs=0.02)
    assert "no guarantee" in lax["promise"] and "validation pictures" in lax["promise"]


def test_objects_from_a_confidence_of_a_half_give_an_unbiased_count():
    """The threshold that misses only 2% lists many extras."""
    matches, groups = scored(np.random.default_rng(0), 1000), np.arange(500)
    promise = calibrated(matches.subset(np.arange(1000) < 500), groups, OUTPUT, Sure(0.02), Basis())
    others = matches.subset(np.arange(1000) >= 500)
    hits, listed, true = (one.sum() for one in others.counts(promise["output"]))
    counted = np.sum(confidence_at(others.peaks.outputs, promise["prior"]) >= 0.5)
    assert hits > 0.97 * true and listed > 1.5 * true and counted == pytest.approx(true, rel=0.05)


@pytest.mark.parametrize(("heat", "risk", "error"), [(0.25, 0.1, 0.1), (0.8, 0.02, 0.05)])
def test_the_bound_is_that_of_the_delivered_threshold_which_adds_no_extra_in_vain(
    heat, risk, error
):
    """Each of 20 pictures has an object, and an extra with a confidence of 0.15."""
    owners, outputs = np.arange(40) // 2, np.tile([output_at(heat), output_at(0.15)], 20)
    peaks = Peaks(owners, 0 * owners, np.zeros((40, 2)), outputs)
    matches = Matches(peaks, np.zeros((20, 1, 5)), np.tile([0, -1], 20))
    promise = calibrated(matches, np.arange(20), OUTPUT, Sure(risk), Basis())
    assert promise["error"] == error and np.all(np.equal(matches.counts(promise["output"]), 1))


def test_the_missed_share_is_the_larger_of_that_by_picture_and_that_of_all_objects():
    matches, groups = scored(np.random.default_rng(0), 30), np.arange(30) // 3
    missed, draws = missed_shares(matches, groups, thresholds := np.linspace(-1, 8, 12))
    for share, least in zip(missed, thresholds, strict=True):
        hits, _, true = matches.counts(least)
        owns = [(groups == group) & (true > 0) for group in range(10)]
        by_picture = np.mean([np.mean(hits[own] / true[own]) for own in owns])
        assert 1 - share == pytest.approx(min(by_picture, hits.sum() / true.sum()))
    assert draws == 10
