import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hwnas
from hwnas.architecture import Architecture
from hwnas.backends.firmware import literal
from hwnas.backends.tflm import micro
from hwnas.spaces import Edge
from hwnas.training import checkpoints, full, rounding
from tests.helpers import NAMES, SERIAL, photos, spectrograms

pytest.importorskip("tflite_micro")
pytestmark = pytest.mark.usefixtures("brief_preparation")
QUICK = *SERIAL, "--max_evaluations=3", "--trainer.max_epochs=1", "--run_dir=run"
SMALL = '--limits={"macs_count": 400000, "ram_kb": 24}'


def card():
    return json.loads(Path("run/export/card.json").read_text())


def is_fine_tuned():
    return json.loads(Path("run/trained/winner.json").read_text())["finalists"][0]["fine_tuned"]


def on_device(values):
    """As firmware would, from the card alone."""
    contract = card()["input"]
    quantized = np.clip(np.round(values / contract["scale"]) + contract["zero_point"], -128, 127)
    file = Path("run/export/model.tflite").read_bytes()
    return micro.Interpreter(file, card()["arena_bytes"])(quantized.astype(np.int8)).argmax(1)


def test_from_photos_to_a_board(cli, refusal, monkeypatch):
    assert (
        cli("fit", "--config", "deploy", *photos(), "--target.name=nrf52840", SMALL, *QUICK)[0] == 0
    )
    assert "hwnas train run" in refusal("export", "run")
    assert "trials 0 to 2" in refusal("train", "run", "--trial=9")
    assert "proxy likelihood" in cli("train", "run", "--front")[1]
    status, output, _ = cli("train", "run", "--top=2", "--epochs=8", *SERIAL)
    assert status == 0
    assert "The proxy ranked the winner" in output
    assert "done" not in cli("train", "run", "--top=2", "--epochs=8", *SERIAL)[1]
    assert "ram_kb" in refusal("export", "run", '--limits={"ram_kb": 1}')
    assert "no cost named 'ram'" in refusal("export", "run", "--limits.ram=1")
    assert "data has changed" in refusal("export", "run", "--data.split_seed=1")
    assert "within the limits" in refusal("train", "run", "--limits.ram_kb=1")
    with monkeypatch.context() as patch:
        patch.setattr(micro.Interpreter, "__call__", lambda _, x: np.zeros((len(x), 3)))
        assert "agrees with the integer model on only 0 of" in refusal("export", "run")
    assert not Path("run/export").exists()
    with monkeypatch.context() as patch:
        patch.setattr(micro, "is_installed", lambda: False)
        assert "arena is a prediction" in cli("export", "run")[1]
        assert not card()["verified"]
    assert cli("export", "run")[0] == 0

    assert "@4b" not in Path("run/journal.jsonl").read_text()
    contract = card()["input"]
    assert (card()["classes"], card()["agreement"], card()["accuracy_int8"]) == (NAMES, 1, 1)
    assert (contract["scale"], contract["zero_point"], contract["colour"]) == (1, -128, "rgb")
    assert card()["arena_used_bytes"] <= card()["arena_bytes"] <= 24 * 1024
    assert card()["flash_bytes"] == Path("run/export/model.tflite").stat().st_size
    pictures = (Image.open(Path("photos", name, "0.JPG")) for name in NAMES)
    pixels = np.array(
        [picture.resize(contract["shape"][1::-1], Image.BILINEAR) for picture in pictures]
    )
    assert on_device(pixels).tolist() == [0, 1, 2]
    for quantized in (False, True):
        model = hwnas.load_model("run", quantized)
        assert model(torch.from_numpy(pixels).permute(0, 3, 1, 2)).argmax(1).tolist() == [0, 1, 2]

    Path("main.c").write_text(
        '#include <stdio.h>\n#include "run/export/model.h"\n'
        "int main(void) { for (int i = 0; i < HWNAS_CLASS_COUNT; i++) puts(hwnas_class_names[i]);\n"
        "fwrite(hwnas_model, 1, HWNAS_MODEL_BYTES, stdout); return (size_t)hwnas_model % 16; }\n"
    )
    strict = "-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs"
    if shutil.which("gcc") and shutil.which("g++"):
        subprocess.run(["gcc", *strict, "main.c", "run/export/model.cc", "-o", "main"], check=True)
        expected = "".join(f"{name}\n" for name in NAMES).encode()
        assert (
            subprocess.check_output(["./main"])
            == expected + Path("run/export/model.tflite").read_bytes()
        )
    if not shutil.which("arm-none-eabi-g++"):
        pytest.skip("all else passed, but arm-none-eabi-g++ is not on the PATH")
    cortex = "arm-none-eabi-g++", "-mcpu=cortex-m4", "-mthumb", "-c"
    subprocess.run([*cortex, *strict, "run/export/model.cc"], check=True)


@pytest.mark.parametrize(("mean", "bits"), [(-8, 8), (1000, 4)])
def test_from_spectrograms_to_a_board(cli, mean, bits):
    assert (
        cli(
            "fit",
            "--config",
            "deploy",
            *spectrograms(mean),
            f"--space.bits=[{bits}]",
            "--target.flash_kb=300",
            SMALL,
            *QUICK,
        )[0]
        == 0
    )
    assert cli("train", "run", "--trial=1", "--epochs=8")[0] == 0
    assert cli("export", "run")[0] == 0
    assert card()["input"]["shape"] == [49, 10, 1]
    assert cli("export", "run", "--target.name=rp2040")[0] == 0
    assert (card()["board"], card()["limits"]["flash_kb"]) == ("rp2040", 1728)
    assert not is_fine_tuned()
    sound = np.load("sound.npz")
    assert np.mean(on_device(sound["x"][..., None]) == sound["y"]) > 0.95


class Ternary(Edge):
    """Four bits cost the digits too little for a sure gain."""

    def architecture(self, knobs, task):
        return Architecture.parse("8x8x1 > plain16k3@2b > plain32k3s2@2b > plain32k3@2b > dense10")


def test_fine_tuning_wins_back_a_real_loss(cli, monkeypatch):
    # Compensation alone would leave these two bits nothing to win back.
    monkeypatch.setattr(rounding, "compensated", lambda own, *_: rounding.plainly_rounded(own))
    monkeypatch.setitem(full.TUNING, "lr", 5e-3)  # for its two epochs

    def exported(*keys):
        assert cli("train", "run", "--epochs=10", *keys)[0] == 0
        assert cli("export", "run")[0] == 0
        return card()["accuracy_int8"]

    search = "--data=Digits", f"--space={__name__}.Ternary", *QUICK, "--max_evaluations=1"
    assert cli("fit", "--config", "deploy", *search)[0] == 0
    rounded = exported("--train.tolerance=1")
    assert exported() > rounded + 0.1
    assert is_fine_tuned()


def test_an_interrupted_training_resumes_to_the_same_model(cli, monkeypatch):
    assert (
        cli("fit", "--config", "deploy", *spectrograms(0), SMALL, *QUICK, "--max_evaluations=1")[0]
        == 0
    )
    shutil.copytree("run", "whole")
    assert cli("train", "whole", "--epochs=4")[0] == 0
    save, epochs = checkpoints.ArchiveCheckpoints.save_checkpoint, []

    def save_and_stop(self, checkpoint, *arguments, **options):
        save(self, checkpoint, *arguments, **options)
        epochs.append(checkpoint["epoch"])
        if len(epochs) == 2:
            raise hwnas.HwnasError("the power failed")

    monkeypatch.setattr(checkpoints, "SAVE_PERIOD_S", 0)
    monkeypatch.setattr(checkpoints.ArchiveCheckpoints, "save_checkpoint", save_and_stop)
    assert [cli("train", "run", "--epochs=4")[0] for _ in range(2)] == [1, 0]
    assert epochs[:4] == [0, 1, 2, 3]
    resumed, whole = (hwnas.load_model(run).state_dict() for run in ("run", "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


def test_a_table_has_nothing_to_train(cli, refusal, table_csv):
    cli(
        "fit",
        "--config",
        "table",
        f"--space.path={table_csv}",
        "--max_evaluations=2",
        "--run_dir=run",
    )
    assert "no network to train" in refusal("train", "run")


def test_c_literals():
    assert literal('é"1*/\n') == r'"\303\251\0421\052\057\012"'
