"""A task from outside the package: how bright a picture is, with a split-conformal margin."""

import math
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hwnas
from hwnas.architecture import TaskShape
from hwnas.data import DataReader, Digits, Examples, SoundFolder, Source
from hwnas.tasks import Classify, Task
from hwnas.testing import check_task
from tests.backends.firmware import needs
from tests.signals.recordings import sounds

pytestmark = [needs("gcc"), pytest.mark.usefixtures("brief_preparation")]
KEYS = {"max_evaluations": 1, "train.epochs": 25, "cache_dir": None, "limits.macs_count": 3e4}


@dataclass(frozen=True)
class Reading:
    file: str
    value: float
    low: float
    high: float


class Level(Task):
    metric = "nearness"
    c_template = """
{% macro defines() %}#define MODEL_LEVEL_MARGIN {{ card.sure.margin }}f{% endmacro %}
{% macro answer_comment() %}The level. {{ card.sure.promise }}{% endmacro %}
{% macro answer_signature(int8) %}float model_level(const {{ int8 }} *output){% endmacro %}
{% macro answer_body() %}
  return MODEL_OUTPUT_SCALE * (float)(output[0] - MODEL_OUTPUT_ZERO_POINT);
{%- endmacro %}
"""

    def shape(self, dataset):
        return TaskShape(dataset.train.shape, 1)

    def loss(self, outputs, truth, settings):
        return (outputs - truth).square().mean()

    def credits(self, outputs, examples):
        return (1 - abs(outputs - examples.targets)[:, 0]).clip(0)

    def calibrate(self, calibration, sure):
        model, examples = calibration.model, calibration.examples
        errors = np.sort(
            abs(model.dequantized(model.raw_logits(examples)) - examples.targets)[:, 0]
        )
        margin = float(errors[: math.ceil((len(errors) + 1) * (1 - sure.error))][-1])
        return {"margin": margin, "promise": f"{1 - sure.error:.0%} are within {margin:.2f}."}

    def answer(self, file, model, outputs, promise):
        [value], margin = model.dequantized(outputs).tolist(), promise["margin"]
        return [Reading(file, value, value - margin, value + margin)]


def pictures(levels, rng):
    return rng.normal(128 + 100 * levels[:, None, None], 12, (len(levels), 8, 8)).clip(0, 255).astype(np.uint8)  # fmt: skip


class Lamps(DataReader):
    def read(self):
        levels = (rng := np.random.default_rng(0)).uniform(-1, 1, 400)
        targets = levels[:, None].astype(np.float32)
        return Source(("all",), Examples.of(pictures(levels, rng)[..., None], 0 * levels, targets))


def test_it_goes_from_data_to_verified_c_answers_and_a_report(cli):
    check_task(Level(), Lamps())
    run = hwnas.build(Lamps(), "nrf52840", 300, "run", KEYS | {"task": Level()})
    card = run.card
    assert card["c"]["verified"] and card["metric"] == "nearness" and card["accuracy_int8"] > 0.85
    assert card["sure"]["promise"] in repr(run.winner)
    page = Path("run/report.html").read_text()
    assert card["sure"]["promise"] in page and "Nearness" in page and "accuracy" not in page

    [pixels] = pictures(np.array([0.5]), np.random.default_rng(1))
    Image.fromarray(pixels).save("lamp.png")
    [reading] = hwnas.predict(run, "lamp.png")
    assert reading.value == pytest.approx(0.5, abs=0.25)
    assert cli("predict", "run", "lamp.png")[1].split()[:4] == ["file", "value", "low", "high"]
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n_Alignas(16) char arena[MODEL_ARENA_BYTES];\n'
        "int main(void) { unsigned char x[64]; if (fread(x, 1, 64, stdin)) model_load_grey(arena, x, 8, 8);\n"
        'printf("%f", model_level(model_run(arena))); }'
    )  # fmt: skip
    subprocess.run("gcc -Irun/export/c main.c run/export/c/*.c -o main", shell=True, check=True)
    on_device = float(subprocess.check_output("./main", input=pixels.tobytes()))
    assert on_device == pytest.approx(reading.value, abs=1e-5)

    loose = hwnas.export(run, {"sure.error": 0.5}).card["sure"]
    assert loose["margin"] < card["sure"]["margin"] and loose["promise"].startswith("50%")


@pytest.mark.parametrize(
    "keys",
    [
        {"teacher": "any"}, {"augmentation.mixing": 0.2}, {"loss": "CrossEntropy"},
        {"proxy.score": "likelihood"}, {"sure.false_alarms": 1}, {"task": Classify()},
    ],
    ids=lambda keys: next(iter(keys)),
)  # fmt: skip
def test_what_needs_classes_is_refused(keys):
    with pytest.raises(hwnas.HwnasError, match=r"classes|means nothing"):
        hwnas.fit("smoke", {"data": Lamps(), "task": Level(), "executor": "Serial"} | keys)


class LevelledSounds(SoundFolder):
    def read(self):
        train = (source := super().read()).train
        return replace(source, train=replace(train, targets=train.labels[:, None].astype("f")))


def test_any_task_goes_with_any_kind_of_input():
    check_task(Level(), LevelledSounds(folder := sounds(), window_ms=250))
    check_task(Classify(), SoundFolder(folder, window_ms=250))
    check_task(Classify(), Digits())


class Boastful(Level):
    def credits(self, outputs, examples):
        return 2 + super().credits(outputs, examples)


class Misspelt(Level):
    c_template = Level.c_template.replace("MODEL_OUTPUT_SCALE", "SCALE")


class Bare(Level):
    c_template = None


class Unclosed(Level):
    c_template = "{% macro defines() %}"


@pytest.mark.parametrize(
    ("task", "fault"),
    [
        (Boastful(), "`credits`"),
        (Misspelt(), "not compile.*SCALE"),
        (Unclosed(), "endmacro"),
        (Bare(), "has no C"),
    ],
)
def test_the_check_finds_a_broken_task(task, fault):
    with pytest.raises((AssertionError, hwnas.HwnasError), match=fault):
        check_task(task, Lamps())
