import csv
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import hwnas
from hwnas import HwnasError
from hwnas.architecture import Architecture, Block, FrontEnd, Shape, TaskShape
from hwnas.architecture.graph import macs
from hwnas.data import Augmentation, SensorFolder, SoundFolder
from hwnas.data.batches import Batches
from hwnas.data.dataset import Examples
from hwnas.data.sensors.kind import Sensors, vectors_in
from hwnas.networks.network import Network
from hwnas.spaces import Edge
from hwnas.targets import Board
from hwnas.training.trained import TrainedModel
from tests.building.conftest import QUICK, machine  # noqa: F401
from tests.helpers import ROOT, events
from tests.signals.recordings import motion, motions, save, save_log, sounds, tone

KEYS = {key: value for key, value in QUICK.items() if not key.startswith("augmentation")}
NONE = Augmentation(0, stretch=0, gain=0, background=0, masking=0)


def test_a_kernel_with_a_height_of_its_own():
    block = Block("plain", 8, 5, 2, kernel_height=1, stride_height=1)
    architecture = Architecture((block,), TaskShape(Shape(1, 49, 40), 3), FrontEnd(50, 49, 40))
    assert str(architecture) == "1x49x40 > plain8k1x5s1x2@8b > dense3"
    assert macs(architecture) == 25 * 8 * 5 * 40 + 8 * 3
    assert Architecture.from_data(architecture.as_data()) == architecture
    with_it, without = (
        Board().costs(a) for a in (architecture, replace(architecture, front_end=None))
    )
    assert all(with_it[name] > without[name] for name in ("ram_kb", "flash_kb"))
    assert with_it["latency_ms"] >= without["latency_ms"]  # the front end replaces the loader


@pytest.mark.parametrize("seed", range(6))
def test_networks_for_sounds_train_and_export_as_plain_pytorch_would(seed):
    front_end, rng = FrontEnd(8000, 4000, 1, 256, 160, 24), np.random.default_rng(seed)
    space = Edge(widths=[[8], [16]]).for_front_ends(
        task := TaskShape(front_end.row, 3), [front_end]
    )
    network = Network(architecture := space.architecture(space.sample(rng), task))
    height, width, channels = architecture.task.input_shape
    images = torch.randn(4, channels, height, width)
    for layer in (m for m in network.modules() if isinstance(m, torch.nn.Conv2d)):
        x = torch.randn(4, layer.in_channels, 7, 9, requires_grad=True)
        x = x if layer.kernel_size[0] <= 7 else x.repeat(1, 1, 3, 1)
        outputs = layer(x), torch.nn.Conv2d.forward(layer, x)
        ours, theirs = (torch.autograd.grad(y.square().sum(), layer.weight)[0] for y in outputs)
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-2)
    model = TrainedModel(network.folded(), None, ("a", "b", "c"), -128.0, 64.0)
    [found] = onnxruntime.InferenceSession(model.as_onnx()).run(None, {"images": images.numpy()})
    np.testing.assert_allclose(found, model.float_logits(images).detach(), atol=1e-4)


@pytest.mark.parametrize("data", [lambda: SoundFolder(sounds(), window_ms=250), lambda: SensorFolder(motions())])  # fmt: skip
def test_training_sees_the_stored_features_until_they_are_varied(data):
    dataset = data().dataset

    def seen(augmentation):
        batches = [*Batches(dataset, dataset.train, 16, augmentation)]
        order = torch.cat([batch.indices for batch in batches]).argsort()
        return torch.cat([batch.images for batch in batches])[order]

    assert torch.equal(seen(NONE), stored := seen(None))
    for key in dataset.kind.USUAL.keys() - {"clutter"}:
        varied = seen(replace(NONE, **{key: dataset.kind.USUAL[key]}))
        levels = varied * dataset.scale + dataset.offset
        assert not torch.equal(varied, stored) and torch.equal(levels, levels.round()), key


def test_a_turn_keeps_each_vectors_length_and_a_window_stays_in_its_recording():
    assert vectors_in(["gyroZ", "AccX", "accY", "accz", "gyroX", "gyroY", "lux"]) == [
        [4, 5, 0],
        [1, 2, 3],
    ]
    recorded = np.repeat([[3, 4, 0], [0, 0, 9]], 30, axis=0).astype(np.float32)
    kind = Sensors([FrontEnd(10, 20, 3)], recorded, "xyz", [0, 0, 0], [10, 10, 10])
    split = Examples.of(np.zeros((50, 1, 20, 3), np.int8), np.zeros(50))
    split = replace(split, spans=np.tile([10, 0, 30], (50, 1)), origin=kind)
    changes = replace(NONE, shift=0.4, stretch=0.3, rotation=90)
    levels = kind.varied(split, np.arange(50), changes, np.random.default_rng(0)).astype(float)
    assert abs(np.linalg.norm(levels, axis=3) - 50).max() < 1 and levels[..., 2].std() > 10


def example_prints(name, stream):
    """Compiled as its README says."""
    [command] = re.findall(
        r"^cc .* -o (?=\w)", (ROOT / "examples" / name / "README.md").read_text(), re.M
    )
    Path("examples").symlink_to(ROOT / "examples")
    subprocess.run(f"{command}example -Wall -Wextra -Werror", shell=True, check=True)
    return subprocess.check_output("./example", input=stream).decode().split()


def test_sounds_from_files_to_events(machine, capsys):  # noqa: F811
    keys = KEYS | {"data.window_ms": 250, "data.group": "_([a-z]+)_", "data.bands": [12, 20]}
    run = hwnas.build(sounds(), "nrf52840", 200, "run", keys)
    card = run.card
    assert card["c"]["verified"] and card["accuracy_int8"] > 0.9
    assert (card["input"]["kind"], card["input"]["scale"], card["input"]["zero_point"]) == (
        "sounds",
        1,
        0,
    )
    assert card["sure"]["events"]["hours"] > 0 and "false alarm" in capsys.readouterr().out
    long = np.random.default_rng(1).normal(0, 0.01, 8000 * 4)
    long[8000:9600] += tone(300)
    long[20000:21600] += tone(1500)
    files = [
        save("long.wav", long),
        save("one.flac", tone(1500, rate=44100), 44100),
        "run/config.yaml",
    ]
    found = hwnas.predict(run, files, csv="answers.csv")
    assert [(one.file, one.label) for one in found] == [
        ("long.wav", "low"),
        ("long.wav", "high"),
        ("one.flac", "high"),
    ]
    assert [one.seconds for one in found] == [
        pytest.approx(1.1, abs=0.15),
        pytest.approx(2.6, abs=0.15),
        None,
    ]
    assert next(csv.reader(Path("answers.csv").read_text().splitlines()))[-1] == "seconds"
    with pytest.raises(HwnasError, match=r"false_alarms=0\.1 cannot act"):
        hwnas.predict(run, files, {"sure.false_alarms": 0.1})
    hwnas.predict(run, files, {"sure.false_alarms": 1e5})
    assert "The margin of an event" in capsys.readouterr().out
    assert example_prints("keywords", (32767 * long).astype("<i2").tobytes()) == ["low", "high"]


def test_sensors_with_a_search_a_report_and_a_next_day(machine):  # noqa: F811
    motions()
    save_log("motions/slow/9.csv", motion(4))  # a wrong label, for the report to show
    run = hwnas.build("motions", "rp2040", 200, "run", KEYS | {"max_evaluations": 2})
    assert run.card["c"]["verified"] and run.card["input"]["channels"] == ["ax", "ay", "az"]
    page, pace = hwnas.report(run).read_text(), run.card["sure"]["events"]["pace"]
    assert "Tilted 15 degrees" in page and "1,000 ms that" not in page
    assert f"decides every {pace['period_ms']:.0f} ms" in page
    assert pace["core_percent"] == pytest.approx(run.card["costs"]["stream_percent"])
    assert events(run, "start")[0]["limits"]["stream_percent"] == 75
    save_log("new.csv", motion(1, seconds=20, rate=100)[:, ::-1], "az,ay,ax,time")
    save_log("lacking.csv", motion(1)[:, :3], "time,ax,ay")
    assert [one.label for one in hwnas.predict(run, ["new.csv", "lacking.csv"])] == ["slow"]
    rows = save_log("rows.csv", motion(1, seconds=20), header="").read_bytes()
    assert example_prints("motion", rows) == ["slow"]
    for take in range(4):
        save_log(f"motions/wild/{take}.csv", motion(9, seed=take, rate=200))
    later = hwnas.build("motions", time=60, out="next", overrides=KEYS, from_run=run)
    assert events(later, "plan")[0]["start"] and len(later.card["classes"]) == 4


def test_false_alarms_need_a_quiet_class(machine):  # noqa: F811
    with pytest.raises(HwnasError, match="this data has none"):
        hwnas.build(sounds(takes=1, background_s=0), overrides={"sure.false_alarms": 2})
    assert not machine.steps


def test_the_report_plays_a_sound():
    dataset = SoundFolder(sounds(takes=1), window_ms=250).dataset
    picture, sound = dataset.kind.display(dataset.train, 0)
    assert (picture[:2], sound[:4], len(sound)) == (b"\xff\xd8", b"RIFF", 44 + 2 * 2000)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"augmentation.flip": True}, "Sounds take no augmentation.flip"),
        ({"target.mhz": 1}, "front end alone takes"),
        (
            {"target.mhz": 2, "space.stem_widths": [64], "space.widths": [[8]]},
            "stream would not keep up",
        ),
        ({"teacher": "x"}, "A teacher describes"),
        ({"space.resolutions": [16]}, "is for pictures"),
        ({"space": "LeNet", "data.bands": [12, 20]}, "cannot choose"),
    ],
)
def test_keys_for_pictures_are_refused(machine, keys, message):  # noqa: F811
    with pytest.raises(HwnasError, match=message):
        hwnas.build(sounds(takes=1), out="run", overrides=keys)
    assert not machine.steps
