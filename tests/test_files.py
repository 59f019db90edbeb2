"""What is written survives a power cut, and a full disk is named."""

import errno
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import hwnas
from hwnas.data import spill
from hwnas.proposers import Random
from hwnas.support.files import write_atomically
from hwnas.support.process import library_call
from hwnas.support.publishing import publish
from hwnas.training.cache import Cache

resource = pytest.importorskip("resource")
LARGE = bytes(2 << 20)


@pytest.fixture
def synced(monkeypatch):
    """The inode of each file and folder that is synced, with "rename" wherever one is moved."""
    steps, replace = [], Path.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", lambda *paths: steps.append("rename") or replace(*paths))
    return steps


def inodes(*paths):
    return [Path(path).stat().st_ino for path in paths]


def test_a_file_is_synced_before_its_rename_and_its_folder_after(synced):
    write_atomically(Path("file"), "text")
    assert synced == [*inodes("file"), "rename", *inodes(".")]


def test_so_is_a_published_folder(synced):
    publish(Path("out"), {"a": b"1", "inner/b": b"2"}, ())
    assert synced[:3] == [*inodes("out/a", "out/inner/b"), "rename"]
    assert {*synced[3:]} == {*inodes("out", "out/inner", ".")}


def test_a_cache_entry_does_not_wait_for_the_disk(synced):
    Cache("cache").put("key", b"it has a checksum")
    assert synced == ["rename"]


@contextmanager
def little_room():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(LARGE) // 2, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("write", "place"),
    [
        (lambda: write_atomically(Path("report.html"), LARGE), "^report.html cannot"),
        (lambda: publish(Path("export"), {"c/model.c": LARGE}, ()), "export/c/model.c cannot"),
        (lambda: Cache("kept").put("key", LARGE), "/kept cannot"),
        (lambda: spill.gathered([np.frombuffer(LARGE, np.uint8)], (1,)), tempfile.gettempdir()),
    ],
    ids=["file", "export", "cache", "spill"],
)
def test_a_full_disk_names_what_was_being_written(write, place, monkeypatch):
    monkeypatch.setattr(spill, "IN_MEMORY_BYTES", 10)
    with pytest.raises(hwnas.HwnasError, match=place), little_room(), library_call():
        write()
    assert not [path for path in Path().rglob("*") if path.is_file()]


def test_a_full_disk_stops_a_search_and_fails_no_trial():
    def train(knobs):
        raise OSError(errno.ENOSPC, "No space left on device", "weights.npz")

    search = hwnas.Search({"a": [1, 2]}, proposer=Random(), max_proposals=2)
    with pytest.raises(hwnas.HwnasError, match=r"weights\.npz cannot be written \(No space"):
        search.run(train)
    assert [trial.status for trial in search.trials] == ["pending"]
