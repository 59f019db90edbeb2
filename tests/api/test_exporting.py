"""An export appears whole or not at all, and touches nothing that is not its own."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import hwnas


@pytest.fixture(autouse=True)
def no_compiler(no_emulator, monkeypatch):
    """These tests are about the files, and other tests run them."""
    monkeypatch.setenv("CC", "no-compiler")


def contents(folder):
    return {p.name: p.read_bytes() for p in Path(folder).glob("*") if p.is_file()}


@pytest.mark.parametrize("shared", [False, True], ids=["own folder", "among the user's files"])
def test_no_step_of_an_export_leaves_old_files_beside_new_ones(cli, trained, monkeypatch, shared):
    Path("out").mkdir()
    if shared:
        Path("out/main.c").write_text("mine")
    assert cli("export", trained, "--out=out")[0] == 0
    old, replace, seen = contents("out"), Path.replace, []
    assert cli("train", trained, "--epochs=5")[0] == 0
    for failing in count():
        steps = count()

        def watched(self, target, steps=steps, failing=failing):
            if next(steps) == failing:
                raise OSError(28, "No space left on device")
            replace(self, target)
            seen.append(contents("out"))  # what a kill at this moment would leave

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", watched)
            if cli("export", trained, "--out=out")[0] == 0:
                break
        assert contents("out") == old
        if shared and failing == 1:  # the later steps are undone alike, and each export takes time
            monkeypatch.setattr(Path, "replace", lambda *a: watched(*a, failing=-1))
            assert cli("export", trained, "--out=out")[0] == 0
            break
    new = contents("out")
    assert new["model.cc"] != old["model.cc"]
    for state in seen:
        assert state.items() <= old.items() or state.items() <= new.items()
        assert state in (old, new) or ("model.h" not in state if shared else not state)
    assert not [*Path().glob(".*draft*"), *Path("out").glob(".*")]


@pytest.mark.parametrize("name", ["model.h", "card.json"])
def test_a_file_that_hwnas_did_not_write_is_not_overwritten(refusal, trained, name):
    Path("firmware").mkdir()
    Path("firmware", name).write_text("mine")
    assert name in refusal("export", trained, "--out=firmware")
    assert contents("firmware") == {name: b"mine"}


def test_an_edited_file_is_not_overwritten_and_a_strangers_is_not_removed(cli, refusal, trained):
    Path("out").mkdir()
    Path("out/model_vela.tflite").write_text("mine")
    assert cli("export", trained, "--out=out")[0] == cli("export", trained, "--out=out")[0] == 0
    assert contents("out")["model_vela.tflite"] == b"mine"
    Path("out/model.h").write_text("edited")
    assert "model.h" in refusal("export", trained, "--out=out")


def test_exporting_elsewhere_writes_nothing_to_the_run(cli, trained, monkeypatch):
    """Permissions would not stop root, so opening for writing is refused here."""
    opened = os.open

    def read_only(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR) and Path(path).absolute().is_relative_to(trained.absolute()):  # fmt: skip
            raise PermissionError(13, "Permission denied", str(path))
        return opened(path, flags, *arguments, **options)

    before = {path: path.stat().st_mtime_ns for path in trained.rglob("*")}
    monkeypatch.setattr(os, "open", read_only)
    assert cli("export", trained, "--out=out")[0] == 0
    assert {path: path.stat().st_mtime_ns for path in trained.rglob("*")} == before


def test_a_replaced_test_split_is_refused_until_it_is_accepted(cli, refusal, trained, searched):
    arrays = dict(np.load(searched / "data.npz"))
    arrays |= {"x_test": arrays["x_train"][:100], "y_test": arrays["y_train"][:100]}
    np.savez("leaky.npz", **arrays)
    assert "test split has changed" in refusal("export", trained, "--data.path=leaky.npz")
    assert "done" not in cli("train", trained, "--data.path=leaky.npz")[1]
    assert cli("export", trained, "--data.path=leaky.npz")[0] == 0


def test_without_its_data_it_writes_the_same_files_and_scores(cli, refusal, trained, monkeypatch):
    monkeypatch.delenv("CC")
    whole, config = hwnas.export(trained, out="whole").card, trained / "config.yaml"
    config.write_text(config.read_text().replace("data.npz", "gone.npz"))
    status, output, _ = cli("export", trained, "--out=out")
    assert status == 0 and "on this machine for 32 test examples" in output
    assert json.loads(Path("out/card.json").read_text()) == json.loads(
        json.dumps(whole | {"verified_examples": 32, "rounding_advice": None})
    )
    assert "calibrates the promise again" in refusal("export", trained, "--sure.error=0.3")
    assert "gone.npz" in output
    assert "lost.npz" in refusal("export", trained, "--data.path=lost.npz")
    Path("moved.yaml").write_text("data: {init_args: {path: lost.npz}}")
    assert "lost.npz" in refusal("export", trained, "--config=moved.yaml")
    (trained / "trained/test_sample.npz").unlink()
    monkeypatch.setattr("hwnas.data.Arrays.read", lambda _: {}["a user's own fault"])
    assert "keeps no test examples" in refusal("export", trained)


def test_a_renamed_project_resumes_trains_and_exports(cli, searched):
    shutil.copytree(searched, "before")
    config = Path("before/run/config.yaml")
    config.write_text(config.read_text().replace(str(searched), str(Path("before").absolute())))
    assert cli("fit", "--config", config)[0] == 0
    Path("before").rename("after")
    assert cli("train", "after/run")[0] == cli("export", "after/run")[0] == 0
    assert "Resuming after 4" in cli("fit", "--config", "after/run/config.yaml")[1]
