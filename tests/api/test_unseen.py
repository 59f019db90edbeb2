"""Which examples of other data `evaluate` scores, and in which groups."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy.stats import binomtest

import hwnas
from hwnas.data import Examples, Source
from hwnas.data.audit.groups import key_links
from hwnas.data.audit.signatures import signatures
from hwnas.data.splitting.remembered import Remembered, Role, marks_of
from hwnas.pipeline.evaluating.recording import _with_unlabelled
from hwnas.pipeline.other_data.seen import Seen
from hwnas.pipeline.other_data.unseen import Known, _in_groups
from tests.api.test_evaluating import new_photos, stored

IMAGES = np.random.default_rng(0).integers(200, size=(40, 16, 16, 1), dtype=np.uint8)


def known(examples, roles, seen):
    marks = dict(zip(marks_of(examples, ()), roles, strict=True))
    return Known(None, None, {}, Remembered(examples.shape, marks), seen)


def test_a_seen_window_takes_its_recording_along_but_silence_and_own_tests_do_not():
    images = np.r_[IMAGES[:6], 0 * IMAGES[:1], IMAGES[6:7]]
    every = Examples.of(images, np.zeros(8))
    had = every.subset(np.isin(np.arange(8), [0, 2, 3, 6]))
    run = known(had, [Role.TRAIN, Role.TEST, Role.VALIDATION, Role.TRAIN], Seen(folder=""))
    source = Source(("a",), every, copies=key_links(()), recordings=[0, 0, 0, 1, 2, 2, 3, 3])
    is_seen, is_tested, _ = run.recognized(source)
    assert (np.flatnonzero(is_seen).tolist(), np.flatnonzero(is_tested).tolist()) == (
        [0, 1, 3],
        [2],
    )


def test_a_near_copy_of_an_unlabelled_picture_that_the_teacher_labelled_is_seen():
    train, more = Examples.of(IMAGES[:20], np.arange(20) % 2), Examples.of(IMAGES[20:30], [0] * 10)
    seen = Seen(folder="", signatures=signatures(train.chunks()), labels=train.labels)
    new = Examples.of(np.r_[IMAGES[30:], IMAGES[20:21], IMAGES[21:22] + 3], np.arange(12) % 2)
    for record, wanted in ((seen, []), (_with_unlabelled(seen, more), [10, 11])):
        is_seen = known(train, [Role.TRAIN] * 20, record).recognized(Source(("a", "b"), new))[0]
        assert np.flatnonzero(is_seen).tolist() == wanted


def test_the_runs_pattern_groups_only_files_that_are_named_like_its_own():
    source = SimpleNamespace(names=["a/x.png"])
    assert _in_groups(source, r"cam(\d)") is source
    names, keys = ["a/cam1_x.png", "b/cam1_y.png", "b/z.png"], ["p", "q", "r"]
    source = replace(Source(("a",), Examples.of(IMAGES[:3], [0] * 3)), names=names, keys=keys)
    assert _in_groups(source, r"cam(\d)").keys == ["group 1", "group 1", "r"]


def test_groups_widen_the_interval_and_own_tests_are_scored_but_never_calibrate():
    run = stored("photos")
    new_photos("new/low", 0, 30), new_photos("new/high", 1, 30)
    grouped = hwnas.evaluate(run, "new", {"data.group": r"(\d)\.png"})
    assert (grouped.score, grouped.examples, grouped.groups) == (1, 60, 10)
    assert abs(grouped.interval[0] - binomtest(10, 10).proportion_ci().low) < 1e-6
    assert grouped.doubling == [0, 0] and hwnas.evaluate(run, "new/low").doubling is None

    for path in run.with_name("photos").glob("*/*"):
        path.rename(f"new/{path.parent.name}/old_{path.name}")
    found = hwnas.evaluate(run, "new", calibrate=True)
    own = hwnas.Run(run).winner.test_images
    assert (found.examples, found.left_out, found.promise["examples"]) == (60 + own, 40 - own, 60)
