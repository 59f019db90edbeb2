"""What shows one object stays in one split, and what is merely similar does not."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from hwnas import HwnasError
from hwnas.data import Arrays, Digits, ImageFolder
from tests.data.scenes import cut_objects, fill, finding, frame, put, resaved, rows_by_split, scene

WAYS = {
    "copies": lambda n: {".png": scene(n), " - Copy.png": scene(n)},
    "saved again": lambda n: {f"_{q}.png": resaved(scene(n, (90, 90)), q, q) for q in (30, 55, 80)},
    "bursts": lambda n: {f"_{i}.png": frame(n, i) for i in range(6)},
    "bursts in subfolders": lambda n: {f"/{i}.png": frame(n, i) for i in range(6)},
    "other views in subfolders": lambda n: {f"/{i}.png": scene(100 * i + n) for i in range(3)},
}


def objects(way, count=60):
    for number in range(count):
        for ending, image in (files := WAYS[way](number)).items():
            put(f"photos/{'abc'[number % 3]}/{number:02}{ending}", image)
    return len(files)


@pytest.mark.parametrize("way", WAYS)
def test_an_object_stays_in_one_split(way):
    size, data = objects(way), ImageFolder("photos", 32)
    assert cut_objects(data, size) == 0
    assert [len(rows) // size for rows in rows_by_split(data)] == [42, 9, 9]
    assert np.bincount(data.test_split.labels).tolist() == [3 * size] * 3
    assert (data.test_split.group_count, data.test_split.leaked_count) == (9, 0)


def test_the_proxy_is_scored_on_no_object_that_it_trains_on():
    from hwnas.training import Proxy

    objects("bursts")
    subset = Proxy(max_images=60, max_validation=20).subset(ImageFolder("photos").dataset)
    assert (len(subset.train), len(subset.validation)) == (60, 21)
    assert not set(subset.train.indices // 6) & set(subset.validation.indices // 6)


@pytest.mark.parametrize("as_values", [False, True])
def test_shuffled_bursts_in_an_archive(as_values):
    order = np.random.default_rng(0).permutation(240)
    x = np.stack([frame(*divmod(int(i), 4)) for i in order])
    np.savez("data.npz", x=x / 7 - 50 if as_values else x, y=order // 4 % 3)
    found = [set(order[rows] // 4) for rows in rows_by_split(Arrays("data.npz"))]
    assert [*map(len, found)] == [42, 9, 9]


def test_long_clips_stay_whole():
    x = np.stack([frame(clip, index) for clip in range(12) for index in range(50)])
    np.savez("data.npz", x=x, y=np.arange(600) // 300)
    assert cut_objects(Arrays("data.npz"), 50) == 0


def test_copies_are_found_among_more_images_than_are_compared_in_full():
    x = np.random.default_rng(0).integers(250, size=(6000, 12, 12), dtype=np.uint8)
    x[5000:5100] = x[:100] + x[100:200] % 5
    np.savez("data.npz", x=x, y=np.arange(6000) % 2)
    cases = finding(Arrays("data.npz"), "copies").cases
    assert sorted(cases) == sorted([f"train[{j}] ({i % 2})" for j in (i, 5000 + i)] for i in range(100))  # fmt: skip


def test_similar_digits_do_not_merge_and_keep_their_splits():
    assert Digits().dataset.train.group_count == len(Digits(grouping="none").dataset.train)
    assert Digits().dataset.digest() == Digits(grouping="none").dataset.digest()


def test_real_digits_and_photos_stay_apart(shared_data):
    for name, count in (("mnist", 8000), ("cifar10_subset", 4000)):
        with np.load(shared_data / f"images/{name}.npz") as arrays:
            np.savez("data.npz", x=arrays["x_train"][:count], y=arrays["y_train"][:count])
        data = Arrays("data.npz")
        assert sum(one.count for one in data.findings if one.kind == "copies") < 0.02 * count


def people():
    for number in range(120):
        person, take = divmod(number % 60, 6)
        put(f"photos/{'ab'[number // 60]}/shot_p{person}_{take}.png", scene(number))


def test_a_named_group_stays_in_one_split_across_classes():
    people()
    data = ImageFolder("photos", group=r"_(p\d)_")
    found = [set(rows % 60 // 6) for rows in rows_by_split(data)]
    assert sum(map(len, found)) == 10
    assert all(found)
    assert finding(data, "groups").text == "data.group puts 120 images in 10 groups."
    put("photos/a/stray.png", scene(500))
    assert finding(ImageFolder("photos", group=r"_(p\d)_"), "groups").cases == [["a/stray.png"]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"group": "(p"}, "no regular expression"),
        ({"group": r"p\d"}, "needs parentheses"),
        ({"group": "(anna)"}, "matches no file's name, such as a/shot_p0_0.png"),
        ({"group": "(shot)"}, "too few to carve test and validation"),
        ({"group": r"(p\d)", "grouping": "none"}, "would ignore data.group"),
        ({"grouping": "off"}, "must be one of auto, objects, copies, report, none"),
    ],
)
def test_groups_that_cannot_work(keys, cause):
    people()
    with pytest.raises(HwnasError, match=cause):
        _ = ImageFolder("photos", **keys).dataset


def test_grouping_can_be_narrowed_or_only_reported():
    size = objects("other views in subfolders")
    assert cut_objects(ImageFolder("photos", grouping="copies"), size) > 0
    reported, blind = (ImageFolder("photos", grouping=way) for way in ("report", "none"))
    assert reported.dataset.digest() == blind.dataset.digest()
    seen, test = {*np.concatenate(rows_by_split(reported)[:2]) // size}, reported.test_split
    assert test.leaked.tolist() == [row // size in seen for row in test.rows]
    assert [one.kind for one in blind.findings] == ["few_examples"]


def test_day_and_night_are_no_objects():
    for number, name in enumerate("ab"):
        fill(f"photos/{name}", ["day", "night"], 10, 20 * number)
    data = ImageFolder("photos")
    assert [*map(len, rows_by_split(data))] == [26, 8, 6]
    assert "not taken for objects" in finding(data, "groups").text


def test_too_few_scenes_to_keep_whole_are_cut_with_a_warning():
    for number in range(20):
        put(f"photos/{'ab'[number % 2]}/{number}.png", scene(number % 2))
    data = ImageFolder("photos")
    assert "groups were cut" in finding(data, "groups_cut").text
    assert "carved around" not in finding(data, "copies").text
    assert "says nothing about new data" in finding(data, "test_leak").text


def test_the_users_own_splits_are_kept_and_their_leaks_named():
    fill("photos/train", count=10)
    fill("photos/val", ["a"], 3, first=20)
    fill("photos/test", count=4, first=30)
    put("photos/val/a/again.png", frame(1, 0))
    put("photos/test/a/small.jpg", resaved(scene(2), 24, 70))
    shutil.copy("photos/train/a/003.png", "photos/test/b/wrong.png")
    data = ImageFolder("photos")
    assert "The test split leaks: 2 of its 10 examples (20.0%)" in "".join(data.dataset.notes)
    assert [*map(len, rows_by_split(data))] == [20, 4, 10]
    assert finding(data, "test_leak").cases == [
        ["test/a/small.jpg", "train/a/002.png"],
        ["test/b/wrong.png", "train/a/003.png"],
    ]
    assert finding(data, "validation_leak").cases == [["val/a/again.png", "train/a/001.png"]]
    assert finding(data, "label_conflict").cases == [["train/a/003.png", "test/b/wrong.png"]]
    assert finding(data, "missing_class").text.endswith("says nothing about 'b'.")


def test_a_test_split_changes_nothing_that_the_search_sees():
    objects("bursts", 30)
    Path("given").mkdir()
    Path("photos").rename("given/train")
    fill("given/test", "abc", 2, first=900)
    before = ImageFolder("given").dataset.digest()
    for number in range(0, 30, 3):
        put(f"given/test/a/twin{number}.png", frame(number, 9))
    assert ImageFolder("given").dataset.digest() == before


def scored(right, groups, labels=None, balanced=False):
    from hwnas.data.dataset import Examples
    from hwnas.data.scoring import mean_score

    rows = np.arange(len(groups))
    labels = 0 * rows if labels is None else labels
    split = Examples(np.zeros((len(rows), 1, 1, 1)), rows, labels, rows, np.asarray(groups))
    return mean_score(right, split, balanced)


def test_an_interval_counts_groups_and_not_their_copies():
    groups, holds = np.arange(9).repeat(6), []
    for right in range(10):
        low, high = scored(groups < right, groups).interval
        assert (low, high) == pytest.approx(binomtest(right, 9).proportion_ci(), abs=1e-6)
        holds.append(low <= 1 / 3 <= high)
    assert binom.pmf(range(10), 9, 1 / 3) @ holds >= 0.95


def test_a_large_group_or_a_rare_class_widens_the_interval():
    # Shares of 1/2 and five times 1/10 are worth 1 / 0.3 draws, and 0.025 ** 0.3 is then exact.
    rare = scored(np.ones(6, bool), range(6), np.array([1, 0, 0, 0, 0, 0]), balanced=True)
    large = scored(np.ones(10, bool), [0] * 5 + [1, 2, 3, 4, 5])
    assert rare.interval == large.interval == pytest.approx([0.025**0.3, 1], abs=1e-6)
