from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from lightning import LightningDataModule

import hwnas
from hwnas import HwnasError
from hwnas.architecture import Architecture, Block
from hwnas.backends.onnx_file import serialize_onnx
from hwnas.data import Arrays
from hwnas.data.batches import Batches
from hwnas.data.foreign import as_reader
from hwnas.data.sensors.kind import fitted_scaling
from hwnas.networks.network import Network
from hwnas.runs.events import Header
from hwnas.tasks import Classify
from hwnas.training.quantize import observe, to_integers
from hwnas.training.trained import TrainedModel
from tests.building.conftest import QUICK, machine  # noqa: F401

LABELS, TRAIN = np.arange(360) % 3, 300


def easy(seed=0):
    values = np.random.default_rng(seed).exponential(1, (len(LABELS), 12, 20)).astype(np.float32)
    for example, label in zip(values, LABELS, strict=True):
        example[1 + 4 * label : 3 + 4 * label, :: 1 + label] *= 8
    return values


def arrays(values, **keys):
    np.savez("x.npz", x=values[:TRAIN], y=LABELS[:TRAIN], x_test=values[TRAIN:], y_test=LABELS[TRAIN:])  # fmt: skip
    data = Arrays("x.npz", **keys)
    assert data.splits
    return data


def findings_of(data):
    return {one.kind: one for one in data.findings if one.kind != "few_examples"}


@pytest.mark.parametrize(
    ("places", "value"),
    [
        (np.s_[[4], 6, 3], 65535),
        (np.s_[[4, 8], 0, 0], -1e30),
        (np.s_[[4, 8, 301], 2], -9999),
        (np.s_[[4], :], 3e38),
        (np.s_[[310], 6, 3], 65535),
        (np.s_[[*range(0, 360, 7)], 6, 3], 2000),
    ],
)
@pytest.mark.parametrize("offset", [0, 1000])
def test_glitches_are_named_and_spoil_neither_the_scale_nor_the_copies(places, value, offset):
    values = easy() + offset
    clean = arrays(values).dataset
    values[places] = value
    data = arrays(values)
    names = [f"{'train' if i < TRAIN else 'test'}[{i % TRAIN}] ({i % 3})" for i in places[0]]
    [finding] = findings_of(data).values()
    assert [name for (name,) in finding.cases] == names
    assert data.dataset.scale < 1.7 * clean.scale
    seen = torch.cat([batch.images for batch in Batches(data.dataset, data.dataset.train, 64)])
    assert seen.abs().max() < 25


def in_one_class_only(values, rng):
    values[LABELS == 0, 3, 3] = 1e4 * rng.uniform(1, 2, 120)
    return values


@pytest.mark.parametrize(
    "made",
    [
        lambda values, rng: values,
        lambda values, rng: values * 10 ** rng.normal(0, 1, (360, 1, 1)),  # power, at any loudness
        lambda values, rng: values * 10 ** rng.normal(0, 1, values.shape),
        lambda values, rng: values * np.where(rng.random((360, 1, 1)) < 0.3, 1000, 1),
        lambda values, rng: values * (rng.random((360, 1, 1)) < 0.3),  # mostly empty
        in_one_class_only,
    ],
)
def test_heavy_tails_are_no_glitches(made):
    for seed in range(3):
        values = made(easy(seed), np.random.default_rng(seed)).astype(np.float32)
        now, before = (arrays(values, reader=one, grouping="none") for one in (None, "0.5"))
        assert now.dataset.bounds == (values[:TRAIN].min(), values[:TRAIN].max())
        assert now.dataset.digest() == before.dataset.digest()


def test_a_build_on_glitched_values_is_right_in_every_form(machine):  # noqa: F811
    values = easy()
    values[[*range(5, 360, 50)], 6, 3] = 65535
    arrays(values)
    run = hwnas.build("x.npz", time=150, out="run", overrides=QUICK)
    assert run.card["accuracy_float"] == run.card["accuracy_int8"] == 1
    images = values[TRAIN:, None]
    [found] = onnxruntime.InferenceSession("run/export/model.onnx").run(None, {"images": images})
    wanted = hwnas.load_model(run, quantized=False)(torch.from_numpy(images)).detach()
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_a_real_copy_is_found_despite_a_glitch():
    values = easy()
    values[7] = values[4] * 1.01
    values[7, 0, 5] = 65535
    assert findings_of(arrays(values))["copies"].cases == [["train[4] (1)", "train[7] (1)"]]


class Module(LightningDataModule):
    def __init__(self, values):
        super().__init__()
        self.values = values

    def train_dataloader(self):
        return [(self.values[:, None], LABELS)]


def test_a_data_module_is_clipped_too_unless_an_earlier_release_began_the_run():
    values = easy()
    values[::50, 6, 3] = 65535
    old = Header([], [], {}, None, None, 0, 0, 0, 0, hwnas="0.5.0")
    assert as_reader(Module(values)).dataset.scale < 4
    for dataset in as_reader(Module(values), old).dataset, arrays(values, reader="0.5").dataset:
        assert dataset.bounds is None
        assert dataset.scale == pytest.approx(dataset.train.images().std(dtype=float))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_values_that_are_no_numbers_are_refused_by_example(value):
    values = easy().astype(float)
    values[[5, 9], 1, 1] = value
    for read in arrays, lambda values: as_reader(Module(values)).dataset:
        with pytest.raises(HwnasError, match=r"infinite values in 2 of its 3\d0 .* number 5, 9"):
            read(values)


def test_one_glitch_does_not_blacken_float_pictures():
    values = np.random.default_rng(0).random((360, 12, 20), np.float32)
    values[4, 6, 3] = 200
    assert arrays(values, kind="pictures").dataset.train.images().std() > 40


def test_the_stored_model_onnx_and_the_integers_clip_alike(tmp_path):
    dataset = arrays(easy()).dataset
    torch.manual_seed(0)
    network = Network(Architecture((Block("plain", 8),), Classify().shape(dataset))).folded()
    tensors = observe(network, (b.images for b in Batches(dataset, dataset.train, 240)), dataset)
    scaling = dataset.offset, dataset.scale, dataset.bounds
    integers = to_integers(network, tensors, dataset.scale)
    TrainedModel(network, integers, dataset.class_names, *scaling).save(tmp_path / "model.npz")
    model = TrainedModel.load(tmp_path / "model.npz")
    glitched, clipped = (torch.from_numpy(easy()[:2, None]) for _ in range(2))
    glitched[:, 0, 3, 3], clipped[:, 0, 3, 3] = torch.tensor([[-1e30, 1e30], dataset.bounds])
    wanted = replace(model, bounds=None).float_logits(clipped).detach()
    assert torch.equal(model.float_logits(glitched), wanted)
    assert (model.inputs(glitched) == model.inputs(clipped)).all()
    layers = (layer for _, layer in network.weighted_layers())
    parameters = ({k: v.detach().numpy() for k, v in one.named_parameters()} for one in layers)
    session = onnxruntime.InferenceSession(serialize_onnx(network.graph, parameters, *scaling))
    [found] = session.run(None, {"images": glitched.numpy()})
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("glitched", [[7], [7, 90, 300], range(100, 140)])
def test_few_sensor_samples_are_scaled_without_their_glitches(glitched):
    samples = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    clean = fitted_scaling(samples, "xyz")[1]
    samples[glitched, 1] = 32767
    assert fitted_scaling(samples, "xyz")[1] == pytest.approx(clean, rel=0.25)


def test_a_sensors_rare_taps_are_no_glitches():
    samples = np.random.default_rng(0).normal(0, 0.01, (3000, 1)).astype(np.float32)
    samples[::200] = 20
    assert fitted_scaling(samples, "a")[1] == pytest.approx([127 / 1.2 / 20], rel=0.01)
