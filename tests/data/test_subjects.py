"""People and machines stay in one split, and a score says whose it is."""

import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwnas.data import EdgeImpulse, ImageFolder, SensorFolder, SoundFolder
from hwnas.events import listening
from tests.data.scenes import finding, put, resaved, scene
from tests.signals.recordings import motion, save, save_log, tone

PEOPLE = ("anna", "bob", "cleo", "dan", "eve", "finn")


def portrait(person, number):
    """Each person's camera has a tint of its own."""
    tint = 70 * np.array([*product((0, 1), repeat=3)][PEOPLE.index(person)])
    return Image.fromarray((np.asarray(scene(number, (16, 16))) // 2 + tint).astype(np.uint8))


def photos(pattern, people=PEOPLE, takes=4, root="photos"):
    """Gives each file's person."""
    owners = {}
    for number, (label, person, take) in enumerate(
        product(("up", "far_down"), people, range(takes))
    ):
        keys = {"label": label, "name": person, "id": PEOPLE.index(person), "take": take}
        owners[name := pattern.format(**keys, number=number)] = person
        put(f"{root}/{name}", portrait(person, number))
    return owners


def names_by_split(data):
    splits = {"train": data.dataset.train, "validation": data.dataset.validation}
    return [data.splits.names(*pair) for pair in (*splits.items(), ("test", data.test_split))]


def people_by_split(data, owner):
    return [{*map(owner, names)} for names in names_by_split(data)]


def are_apart(people):
    return all(people) and sum(map(len, people)) == len(set.union(*people))


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/{label}_{name}_{take}.png",
        "{label}/{name}{take}.png",
        "{label}/{take}-{id}-{label}.png",
        "{label}/S0{id}T0{take}.png",
        "{label}/{name}/{number}.png",
        "{label}/{id}/{take}.png",
        "{label}/{name} ({take}).jpg.png",
        "{label}/take{take}/{name}_{number}.png",
        "{label}/2024-03-0{take}/{name}_{number}.png",
        "{label}/day{take}/{name}/{number}.png",
        "subject{id}/{label}/{take}.png",
        "P0{id}/session{take}/{label}/{number}.png",
    ],
)
def test_people_are_found_wherever_they_are_named(pattern):
    owners, data = photos(pattern), ImageFolder("photos")
    people = people_by_split(data, owners.get)
    assert are_apart(people)
    assert [*map(len, people)] == [4, 1, 1]
    assert "come from 6 sources" in finding(data, "groups").text
    scored, basis = data.splits.scored
    assert (len(scored), scored.group_count, data.test_split.leaked_count) == (8, 1, 0)
    assert "1 source that training never saw" in basis


HASHES = ("060a3c5f", "91b03183", "e49428d9", "12345678", "c7dc7278", "caedb73a")
HABITS = {
    "hashes": [f"{one}_nohash_{{take}}" for one in HASHES],
    "one swaps": ["{take}_{name}", *["{name}_{take}"] * 5],
    "one has a number": ["07_{take}", *["{name}_{take}"] * 5],
    "some in subfolders": ["{name}_{take}"] * 2 + ["{name}/{take}"] * 4,
    "all differ": ["{name}_{take}", "{take}_{name}", "{label}_{name}_{take}_0", "{name}/{take}",
                   "0_0_0_{name}{take}", "{take}-{label}-{name}-0-0"],
    "several words": ["ann_lee_{take}", "bob_{take}", "cleo_de_la_cruz_{take}", "dan_wu_{take}",
                      "eve_{take}", "finn_o_neil_{take}"],
}  # fmt: skip


@pytest.mark.parametrize("habit", HABITS)
def test_each_person_is_one_source_however_they_name_their_files(habit):
    owners = {}
    for number, (label, person, take) in enumerate(product(("up", "down"), range(6), range(5))):
        stem = HABITS[habit][person].format(label=label, name=PEOPLE[person], take=take)
        owners[name := f"{label}/{stem}.png"] = person
        put(f"photos/{name}", portrait(PEOPLE[person], number))
    data = ImageFolder("photos")
    keys = data.splits.subjects.keys
    assert len({*keys} - {None}) == 6
    assert len({*zip(keys, map(owners.get, data.splits.source.names), strict=True)}) == 6
    assert are_apart(people_by_split(data, owners.get))


@pytest.mark.parametrize(
    ("places", "are_sources"),
    [
        ("machine1_ machine2_ machine3_ machine4_", True),
        ("p01/ p02/ p03/ p04/", True),
        ("user_ann_ user_bob_ user_cy_ user_dee_", True),
        ("subjectA_ subjectB_ subjectC_ subjectD_", True),
        ("2024-01-10/ 2024-02-11/ 2024-03-12/", False),
        ("jan/ feb/ march/", False),
        ("take_a/ take_b/ take_c/", False),
    ],
)
def test_what_a_name_says_where_the_examples_say_nothing(places, are_sources):
    for number, (label, place, _) in enumerate(product(("up", "down"), places.split(), range(3))):
        put(f"photos/{label}/{place}{number}.png", scene(number))
    subjects = ImageFolder("photos").splits.subjects
    assert len({*subjects.keys} if subjects else ()) == 4 * are_sources


def test_objects_stay_whole_where_views_cross_them():
    for number, (label, one, view) in enumerate(product("ab", range(6), PEOPLE)):
        put(f"photos/{label}/{label}{one}/{view}.png", portrait(view, number))
    assert are_apart(people_by_split(ImageFolder("photos"), lambda name: name.split("/")[1]))


def test_a_sheet_beside_class_folders_names_the_people():
    owners = photos("{label}/{number}.png")
    rows = [f"{file},{owner},{len(owner)},x" for file, owner in owners.items()]
    Path("photos/metadata.csv").write_text("\n".join(["path,speaker,age,note", *rows]))
    assert are_apart(people_by_split(ImageFolder("photos"), owners.get))


@pytest.mark.parametrize("title", ["Speaker ID", "who"])
def test_people_are_found_in_a_sheets_column(title):
    owners = photos("{number}-{label}.png")
    rows = [f"{file},{file.partition('-')[2][:-4]},{owner}" for file, owner in owners.items()]
    Path("photos/labels.csv").write_text("\n".join([f"file,label,{title}", *rows]))
    assert are_apart(people_by_split(ImageFolder("photos"), owners.get))


def test_a_takes_number_and_a_name_that_changes_nothing_are_no_sources():
    for number, (label, word, take) in enumerate(product("ab", PEOPLE, range(8))):
        put(f"photos/{label}/{word}_{take}.png", scene(number))
    data = ImageFolder("photos")
    assert data.splits.subjects is None
    assert data.dataset.digest() == ImageFolder("photos", grouping="none").dataset.digest()


def test_a_class_called_person_is_no_title():
    for number, label in product(range(20), ("person", "no_person")):
        put(f"photos/{label}/{label}_{number}.png", scene(2 * number + (label == "person")))
    assert ImageFolder("photos").splits.subjects is None


def test_objects_that_are_named_within_a_class_stay_whole():
    owners = {}
    for number, (person, take) in enumerate(product(PEOPLE, range(10))):
        owners[name := f"{'ab'[person > 'd']}/{person}_{take}.png"] = person
        put(f"photos/{name}", portrait(person, number))
    assert are_apart(people_by_split(ImageFolder("photos"), owners.get))


def test_a_person_is_kept_whole_and_not_only_each_session():
    owners = photos("{label}/{name}_{id}{take}_{number}.png")
    assert are_apart(people_by_split(ImageFolder("photos"), owners.get))


def test_of_three_people_one_is_tested_and_two_are_learned_from():
    owners, data = photos("{label}/{name}_{take}.png", PEOPLE[:3], 8), ImageFolder("photos")
    train, validation, test = people_by_split(data, owners.get)
    assert (len(train), len(test), test & train, validation - train) == (2, 1, set(), set())
    assert data.dataset.validation.leaked.all()
    assert "validation shares the others" in finding(data, "groups").text


def test_with_two_people_the_score_says_whose_it_is():
    photos("{label}/{name}_{take}.png", PEOPLE[:2], 20)
    data = ImageFolder("photos")
    scored, basis = data.splits.scored
    assert "the score on anna, bob, which training has too" in basis
    assert len(scored) == len(data.test_split) == 12


def test_objects_mixes_the_people_as_if_none_were_found():
    photos("{label}/{name}_{take}.png")
    data = ImageFolder("photos", grouping="objects")
    assert data.dataset.digest() == ImageFolder("photos", grouping="none").dataset.digest()
    assert "which training has too" in data.splits.scored[1]


def test_a_given_test_split_is_scored_on_its_new_people():
    photos("{label}/{name}_{take}.png", PEOPLE[:5], root="photos/train")
    for number, (label, person) in enumerate(product(("up", "far_down"), ("anna", "finn"))):
        put(f"photos/test/{label}/{person}_9.png", portrait(person, 500 + number))
    data = ImageFolder("photos")
    scored, basis = data.splits.scored
    assert {Path(name).stem for name in data.splits.names("test", scored)} == {"finn_9"}
    assert "never saw: finn" in basis
    assert "leaves out 2 more" in basis
    for file in Path("photos/test").glob("*/finn*"):
        file.unlink()
    scored, basis = ImageFolder("photos").splits.scored
    assert len(scored) == 2
    assert "the score on anna, which training has too" in basis


def test_a_new_person_joins_one_split_of_a_later_run():
    owners = photos("{label}/{name}_{take}.png", PEOPLE[:5])
    first = ImageFolder("photos")
    before, earlier = people_by_split(first, owners.get), first.splits.remembered(False)
    owners = photos("{label}/{name}_{take}.png", takes=5)
    after = people_by_split(ImageFolder("photos").after(earlier), owners.get)
    assert are_apart(after)
    assert all(was <= now for was, now in zip(before, after, strict=True))


def voices(people, background_s=0):
    rng = np.random.default_rng(0)
    for (label, pitch), person, take in product(
        {"low": 300, "high": 900}.items(), people, range(4)
    ):
        hum = tone(1500 + 400 * PEOPLE.index(person), level=0.1) + rng.normal(0, 0.01, 1600)
        save(f"sounds/{label}/{person}_{take}.wav", tone(pitch * rng.uniform(0.9, 1.1)) + hum)
    save("sounds/background/room_1.wav", rng.normal(0, 0.01, 8000 * background_s))


def test_a_single_background_recording_is_cut_and_its_leak_is_known():
    voices(PEOPLE, background_s=20)
    data = SoundFolder("sounds")
    people = people_by_split(data, lambda name: re.search("/([a-z]+)_", name)[1])
    assert all("room" in own for own in people)
    assert are_apart([own - {"room"} for own in people])
    nothing, test = data.dataset.class_names.index("nothing"), data.test_split
    assert test.leaked.tolist() == (test.labels == nothing).tolist()
    scored, basis = data.splits.scored
    assert nothing not in scored.labels
    assert "says nothing about 'nothing'" in basis


def test_a_recording_a_class_says_nothing_about_other_occasions():
    for label, pace in (("slow", 1), ("fast", 4)):
        save_log(f"motions/{label}/all.csv", motion(pace, seconds=60))
    data = SensorFolder("motions")
    assert data.test_split.leaked.all()
    assert "says nothing about other occasions" in data.splits.scored[1]


def test_a_subject_column_divides_a_single_file():
    rows = [
        [*row, label, subject]
        for subject, (label, pace) in product(range(1, 7), {"slow": 1, "fast": 4}.items())
        for row in motion(pace, seconds=10, seed=subject + 10 * pace)[:, 1:].tolist()
    ]
    save_log("all.csv", rows, "ax,ay,az,activity,subject")
    data = SensorFolder("all.csv", rate=50)
    at = lambda name: float((re.search(r"at (\S+) s", name) or "00")[1]) // 20  # noqa: E731
    assert are_apart(people_by_split(data, at))
    assert [one.kind for one in data.findings if "leak" in one.kind or "cut" in one.kind] == []
    assert data.dataset.train.shape.channels == 3
    assert "6 sources" in finding(data, "groups").text


def test_unlabelled_pictures_of_held_out_examples_are_left_out():
    owners = photos("{label}/{name}_{take}.png")
    data = ImageFolder("photos", unlabelled="more")
    [known, *_], [held], _ = map(sorted, people_by_split(data, owners.get))
    put(f"more/{known}_7.png", portrait(known, 700))
    put(f"more/{held}_7.png", portrait(held, 701))
    put("more/again.jpg", resaved(Image.open(f"photos/{names_by_split(data)[2][0]}"), 40, 90))
    lines = []
    with listening(lines.append):
        assert data.read_unlabelled().indices.tolist() == [1 + (held < known)]
    assert "Left out 2 that are near-copies" in lines[0].text


def test_real_people_are_found_and_none_are_invented(shared_data):
    shutil.unpack_archive(shared_data / "sounds/spoken_digits.zip", "digits")
    for file in Path("digits").glob("*/*_??.wav"):
        file.unlink()
    assert are_apart(people_by_split(SoundFolder("digits"), lambda name: name.split("_")[1]))
    gestures = EdgeImpulse(str(shared_data / "sensors/gestures_edge_impulse.zip"))
    assert gestures.splits.subjects is None
