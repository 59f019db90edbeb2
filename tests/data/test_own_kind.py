"""A kind of input from outside the package: the pressures on a mat of 8x8 cells."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hwnas
from hwnas.data import (
    Arrays,
    DataReader,
    Examples,
    ImageFolder,
    InputKind,
    SensorFolder,
    SoundFolder,
    Source,
    UnreadableError,
)
from hwnas.support.errors import HwnasError
from hwnas.testing.inputs import check_input_kind
from tests.backends.firmware import needs
from tests.signals.recordings import motions, sounds

pytestmark = [needs("gcc"), pytest.mark.usefixtures("brief_preparation")]
KEYS = {"executor": "Serial", "max_evaluations": 1, "train.epochs": 12, "cache_dir": None}
KEYS["limits.macs_count"] = 1e5


def readings_in(file):
    if Path(file).suffix != ".mat":
        raise UnreadableError("not a .mat file")
    return np.fromfile(file, "<i2").reshape(8, 8, 1)


def levels(readings):
    return (readings >> 4).clip(-128, 127).astype(np.int8)


class Pressures(InputKind):
    name, zero_level, scaling = "pressures", 0, (0.0, 32.0)
    c_template = """
{% macro defines() %}
#define MODEL_SAMPLES 64
#define MODEL_CHANNELS 1
#define MODEL_LOAD model_load_mat
typedef short model_sample;
{% endmacro %}

{% macro declarations(to) %}
void model_load_mat(void *{{ to }}, const model_sample *readings);
{% endmacro %}

{% macro loader(scratch_offset) %}
#include "model.h"

void model_load_mat(void *to, const model_sample *readings) {
  for (int i = 0; i < MODEL_SAMPLES; ++i) {
    const int level = readings[i] >> 4;
    MODEL_INPUT_OF(to)[i] = (signed char)(level < -128 ? -128 : level > 127 ? 127 : level);
  }
}
{% endmacro %}
"""

    def __init__(self, readings):
        self.readings = readings

    @classmethod
    def load(cls, file, model):
        return levels(readings_in(file))

    def samples(self, split):
        return self.readings[split.spans]


class MatFolder(DataReader):
    def __init__(self, path: str):
        super().__init__()
        self.path = path

    def read(self):
        files = sorted(Path(self.path).glob("*/*.mat"))
        classes, labels = np.unique([file.parent.name for file in files], return_inverse=True)
        readings = np.stack([readings_in(file) for file in files])
        examples = Examples.of(levels(readings), labels)
        examples = replace(examples, origin=Pressures(readings), spans=np.arange(len(files)))
        return Source(tuple(classes.tolist()), examples, names=[*map(str, files)])


def mats():
    rng = np.random.default_rng(0)
    for name, weight in (("cat", -700), ("dog", 700)):
        Path("mats", name).mkdir(parents=True)
        for take in range(60):
            rng.normal(weight, 400, 64).astype("<i2").tofile(f"mats/{name}/{take}.mat")
    return MatFolder("mats")


def test_it_goes_from_its_files_to_verified_c_and_to_answers(brief_preparation, monkeypatch):
    check_input_kind(data := mats(), ["mats/cat/0.mat"])
    run = hwnas.build(data, "nrf52840", 200, "run", KEYS)
    assert run.card["c"]["verified"] and run.card["input"]["kind"] == "pressures"
    assert "model_load_mat" in Path("run/export/c/model_loaders.c").read_text()
    found = hwnas.predict(run, ["mats/dog/1.mat", "run/config.yaml", "mats/cat/1.mat"])
    assert [one.label for one in found] == ["dog", "cat"]
    monkeypatch.setattr(Pressures, "c_template", Pressures.c_template.replace(">> 4", ">> 6"))
    with pytest.raises(HwnasError, match="the C library differs"):
        hwnas.export(run, out="other")


def test_the_check_finds_a_wrong_loader(monkeypatch):
    monkeypatch.setattr(Pressures, "c_template", Pressures.c_template.replace(">> 4", ">> 5"))
    with pytest.raises(AssertionError, match="its C loader"):
        check_input_kind(mats())


def pictures():
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(20, 8, 8, 3))):
        (folder := Path("photos", "ab"[index % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index}.png")
    return ImageFolder("photos")


def arrays():
    np.savez("x.npz", x=np.random.default_rng(0).normal(size=(20, 6, 5)), y=np.arange(20) % 2)
    return Arrays("x.npz")


@pytest.mark.parametrize(
    "reader",
    [pictures, arrays, lambda: SoundFolder(sounds(), window_ms=250), lambda: SensorFolder(motions())],
    ids=["pictures", "arrays", "sounds", "sensors"],
)  # fmt: skip
def test_the_built_in_kinds_pass_the_check(reader):
    data = reader()
    check_input_kind(data, sorted(Path(data.path).glob("*/*.*"))[::7])


def test_reading_a_file_of_any_kind_needs_no_heavy_library():
    code = """
import sys
import hwnas.data.dataset, hwnas.data.splitting.holding_out, hwnas.data.readers, hwnas.data.signals.listening
from hwnas.data.kinds import BUILT_IN, kind_named
kinds = [kind_named(name) for name in BUILT_IN]
heavy = "torch lightning sklearn matplotlib pandas scipy.signal scipy.sparse scipy.stats"
print(*{*heavy.split()} & sys.modules.keys())
"""
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()
