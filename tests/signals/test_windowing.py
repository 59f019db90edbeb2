import pickle

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.data.labellings.classes import Classes
from hwnas.data.layouts.quiet import quiet_labels
from hwnas.data.signals import samples, windowing
from hwnas.data.signals.samples import SampleFile, StoredSamples, is_flat, joined, part_of


@pytest.mark.parametrize(
    ("others", "name"),
    [
        *(("hello", name) for name in ("not-hello", "not_hello", "no hello", "Non-Hello")),
        *(("hello", name) for name in ("nothello", "NotHello", "hello_negative", "negative")),
        ("positive", "negatives"), ("coughing", "no_cough"), ("hey_robot", "not_heyrobot"),
        ("dog_bark", "not a dog"), ("left right", "no_gesture"), ("yes no", "non-keyword"),
    ],
)  # fmt: skip
def test_a_class_that_negates_another_is_quiet(others, name):
    assert quiet_labels([name, *others.split()]) == [0]


@pytest.mark.parametrize(
    "classes",
    ["yes no", "no_way yes", "now w note e", "north nose", "ok not_ok", "affirmative negative"],
)
def test_a_word_that_only_looks_like_a_negation_is_an_event(classes):
    assert quiet_labels(classes.split()) == []


@pytest.mark.parametrize(
    "name", ["other_words", "UnknownWords", "white_noise", "z_openset", "noise_1", "room tone"]
)
def test_a_class_whose_every_word_is_quiet_is_quiet(name):
    assert quiet_labels([name, "hello"]) == [0]


@pytest.mark.parametrize(
    "classes",
    ["machine_noise_fault bearing_noise unknown_fault", "quiet_speech engine_idle white room",
     "white_noise pink_noise"],
)  # fmt: skip
def test_one_quiet_word_makes_no_class_quiet(classes):
    assert quiet_labels(classes.split()) == []


def test_with_no_event_no_class_is_quiet():
    assert quiet_labels(["noise", "silence"]) == []


def test_the_opposite_of_a_quiet_class_is_an_event():
    assert quiet_labels(["idle", "not_idle"]) == [0]


def test_a_size_just_past_the_limit_reads_as_past_it():
    with pytest.raises(HwnasError, match=r"take 2\.01 GiB .* the limit is 2 GiB"):
        samples.require_size(samples.MAX_BYTES + 1, "The sounds")


def test_a_lone_normal_class_is_called_anomaly_detection():
    recordings = [windowing.Recording("a.csv", "train", "Normal", np.zeros((9, 1)))]
    with pytest.raises(HwnasError, match=r"anomaly detection.*two classes"):
        windowing.classes_of(recordings, {}, Classes())


@pytest.mark.parametrize("in_memory", [10, 1000])
def test_stored_samples_read_as_the_arrays_that_they_were(monkeypatch, in_memory):
    monkeypatch.setattr(samples, "BLOCK_SAMPLES", 7)
    monkeypatch.setattr(samples, "IN_MEMORY_SAMPLES", in_memory)
    values, file = np.arange(-50, 50, dtype=np.int16)[:, None], SampleFile()
    flat, stored = file.add([values[:20] * 0]), file.add(np.array_split(values, 3))
    assert is_flat(flat) and not is_flat(stored)
    whole = joined([part_of(stored, 60, 500), flat, part_of(stored, 3, 9)])
    wanted = np.concatenate([values[60:], values[:20] * 0, values[3:9]])
    assert isinstance(whole, StoredSamples) == (in_memory < len(wanted))
    np.testing.assert_array_equal(whole[5:63], wanted[5:63])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(whole)), wanted)
    in_order = joined([flat, part_of(stored, 0, 50)])  # which needs no copy
    assert (getattr(in_order, "file", None) is file) == (in_memory < 70)
    np.testing.assert_array_equal(in_order[15:], np.concatenate([values[:5] * 0, values[:50]]))
    kept = [file.keep([values[:6]]), file.keep([values[6:12]]), file.keep([values[12:], values])]
    assert [isinstance(one, StoredSamples) for one in kept] == [False, in_memory < 12, True]
    np.testing.assert_array_equal(joined(kept), np.concatenate([values, values]))
