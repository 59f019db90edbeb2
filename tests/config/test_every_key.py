"""Each command gets another value for every key. The key must be refused before any training, or
its value must arrive where the work is done."""

import pkgutil
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

import hwnas
from hwnas.api.commands import front, margin
from hwnas.config import part_of
from hwnas.config.lightning_cli import PARTS
from hwnas.config.resolved import Config
from hwnas.data.augmentation import FOR_PHOTOS
from hwnas.runs.settings import flat_settings
from hwnas.training import Loss
from hwnas.training.loss import CrossEntropy
from tests.building.conftest import machine  # noqa: F401
from tests.config.spies import Spies

DUMP = Config("build").dump()
KEYS = flat_settings(DUMP)
VALUES = {
    "max_proposals": 3, "max_evaluations": 2, "max_time": "500s", "run_dir": "other",
    "teacher": "teacher", "cache_dir": "cache", "loss": "tests.config.test_every_key.OtherLoss",
    "space.resolutions": [8], "space.stem_widths": [4, 8], "space.blocks": ["plain"],
    "space.widths": [[4, 8]], "space.depths": [1], "space.kernels": [3], "space.expansions": [2],
    "space.bits": [8], "target.name": "rp2350", "target.core": "m7", "target.ram_kb": 200,
    "target.flash_kb": 900, "target.kernels": "reference", "target.runtime": "tflm",
    "target.frame": [160, 120], "sure.misses": 0.1,
    "target.latency_model": str(Path(__file__).parents[1] / "released/format-1/latency.json"),
    "data.grouping": "none", "model.optimizer": "adamw", "model.lr": 0.01, "gate.tau": 0.4,
    "proposer.scouting": 0, "pretrained": "a_network",
    "model.weight_decay": 0.01, "model.label_smoothing": 0.0, "proxy.score": "accuracy",
    "proxy.min_steps": 2, "train.optimizer": "adamw", "train.ranges": "least_loss",
    "augmentation.shift": 0.2, "train.label_smoothing": 0.2, "train.tolerance": 1, "wandb.mode": "online", "trainer.accelerator": "cpu",
    "trainer.strategy": "ddp", "trainer.precision": "64-true", "trainer.profiler": "simple",
    "trainer.callbacks": [{"class_path": "lightning.pytorch.callbacks.Callback"}],
    "trainer.plugins": [{"class_path": "lightning.pytorch.plugins.TorchCheckpointIO"}],
    "trainer.max_time": "00:00:09:00", "trainer.max_steps": -2, "trainer.deterministic": True,
    "trainer.benchmark": True, "trainer.gradient_clip_algorithm": "value", "trainer.devices": 2,
    **{f"trainer.{name}": "a name" for name in ("default_root_dir", "model_registry")},
    **{f"wandb.{name}": "a name" for name in ("project", "entity", "name")},
    **{f"augmentation.{name}": value for name, value in FOR_PHOTOS.items()},
}  # fmt: skip
"""Where `other_value` would not find one that is allowed. Those of `model` are its class's own."""
SMALL = {
    "space.widths": [[4]], "space.stem_widths": [4], "max_evaluations": 1, "cache_dir": None,
    "train.ranges": "extremes", "train.tolerance": 2,
    **{f"augmentation.{name}": type(value)() for name, value in FOR_PHOTOS.items()},
}  # fmt: skip
UNFIT = set()
"""Keys that were refused for pictures or for one device, which need not be tried again."""


class OtherLoss(CrossEntropy, Loss):
    pass


for part in PARTS.keys() - {"loss"}:
    usual = pkgutil.resolve_name(DUMP[part]["class_path"])
    globals()[f"Other_{part}"] = type(f"Other_{part}", (usual,), {})


def other_value(key):
    if key in VALUES:
        return VALUES[key]
    if key in PARTS:
        return f"{__name__}.Other_{key}"
    if isinstance(value := KEYS[key], bool):
        return not value
    if isinstance(value, float):
        return round(0.9 * value, 6) or 0.25
    return 0.5 if key.startswith("augmentation.") else 1 + (value or 0)


def has_arrived(key, value, seen):
    if key == "max_time":  # a build adds the time that it had used by then
        return any(seconds and seconds >= 500 for seconds in seen[key])
    if key in PARTS:
        return value.rpartition(".")[2] in seen[key]
    if key in ("trainer.callbacks", "trainer.plugins"):
        return value[0]["class_path"].rpartition(".")[2] in str(seen[key])
    return value in seen[key] + seen[key.replace("trainer.", "scoring.")]


def refused_by(command, spies, keys):
    """Takes out the keys that each refusal names, until the command runs with the rest."""
    given = {key: other_value(key) for key in keys if key not in UNFIT}
    refused = {*keys} & UNFIT
    while True:
        spies.seen.clear()
        try:
            command(given)
        except hwnas.HwnasError as error:
            named = subjects_of(str(error), given) & given.keys()
            assert named and not (spies.seen["proposer"] or spies.seen["model"]), error
            given = {key: value for key, value in given.items() if key not in named}
            refused |= named
        else:
            assert [key for key in given if not has_arrived(key, given[key], spies.seen)] == []
            return refused


def subjects_of(message, given):
    assert not re.search(r"must lie|must be (above|\d or more|a|\[)", message), "add to VALUES"
    if lists := re.findall(r"([\w.]+(?:, [\w.]+)*) can have no effect", message):
        return {*", ".join(lists).split(", ")}
    if message.startswith("inspect takes"):
        return {*message.rstrip(".").partition(", and not ")[2].split(", ")}
    if message.startswith("The data has changed since the training"):
        return {key for key in given if part_of(key) == "data"}
    if "--data can only name" in message:
        return {"data"}
    UNFIT.update(keys := {*re.findall(r"\w+\.\w+", message.partition(". ")[0])})
    return keys


@pytest.fixture
def spies(machine, monkeypatch):  # noqa: F811
    monkeypatch.setattr("gc.collect", lambda: 0)
    monkeypatch.setenv("CC", "no-compiler")
    Path("teacher").mkdir()
    for name in ("config.json", "model.safetensors"):
        Path("teacher", name).touch()
    return Spies(monkeypatch)


def walk(command, spies):
    """The keys of `train` go apart, since they would overrule those of `model`."""
    of_train = [key for key in KEYS if part_of(key) == "train"]
    others = [key for key in KEYS if key not in of_train]
    return refused_by(command, spies, others) | refused_by(command, spies, of_train)


def test_fit_and_the_training_that_follows_it(spies):
    refused = walk(lambda keys: hwnas.train(hwnas.fit("build", SMALL | keys)), spies)
    assert not {*map(part_of, refused)} & {"model", "proposer", "proxy", "data"}


def test_build(spies):
    def build(keys):
        shutil.rmtree("runs", ignore_errors=True)
        hwnas.build("Digits", time=3000, overrides=SMALL | keys)

    assert "model.lr" not in walk(build, spies)


def test_the_commands_that_read_a_run(spies):
    def on_a_copy(command):
        def call(keys):
            shutil.rmtree("copy", ignore_errors=True)
            command(shutil.copytree("run", "copy"), keys)

        return call

    own = {"run_dir": "run", "model.weight_decay": 0.02, "model.label_smoothing": 0.1}
    Image.new("RGB", (8, 8)).save("photo.png")
    hwnas.train(hwnas.fit("build", SMALL | own))
    assert "model.lr" not in walk(on_a_copy(hwnas.train), spies)
    for command in (hwnas.export, front, lambda run, keys: hwnas.predict(run, "photo.png", keys)):
        assert "model.lr" in refused_by(on_a_copy(command), spies, KEYS)


def test_a_search_of_a_table(spies, table_csv):
    table_csv.write_text(table_csv.read_text().replace("accuracy_cheap", "accuracy_2epochs"))
    table = {"space.path": table_csv, "stopper": "Race"}
    keys = [key for key in KEYS if part_of(key) not in ("space", "limits")]
    refused = refused_by(lambda keys: hwnas.fit("table", table | keys), spies, keys)
    assert {"proxy.fraction", "train.top"} < refused


def test_margin(spies):
    def calibrate(keys):
        small = {key: value for key, value in SMALL.items() if key.startswith(("space", "aug"))}
        frontier = {"proposer": "Frontier", "proposer.budget": 12}
        margin("build", small | frontier | keys, tasks=1, coverage=0.4)

    # It derives each task's seed and limit from these, and the model trains only briefly.
    keys = KEYS.keys() - {"seed_everything", "limits.latency_ms"}
    keys = sorted(key for key in keys if part_of(key) not in ("proposer", "model"))
    assert "max_evaluations" in refused_by(calibrate, spies, keys)


def test_inspect(spies):
    keys = [key for key in KEYS if key != "task"]  # which only says how to read the labels
    assert "data.split_seed" not in refused_by(partial(hwnas.inspect, "Digits"), spies, keys)
    assert hwnas.inspect("Digits", {"task": "Classify"}).task == "Classify"
