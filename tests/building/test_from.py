import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hwnas
from hwnas import HwnasError
from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.config.early import check_build_keys
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.levels import Levels
from hwnas.data.splitting import holding_out
from hwnas.data.splitting.splits import Source, Splits
from hwnas.networks.network import Network
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.pipeline.building.earlier import Earlier
from hwnas.pipeline.building.request import Request
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.events import Chosen
from hwnas.tasks import Classify, Regress
from hwnas.training import Classifier
from hwnas.training.inheritance import inherit, inherited_share
from hwnas.training.trained import TrainedModel
from tests.building.conftest import save_digits
from tests.helpers import ROOT, events


def numbered(numbers, classes=3):
    """Each picture holds its own number."""
    numbers = np.asarray(numbers)
    images = np.stack([numbers // 256, numbers % 256], 1).astype(np.uint8).reshape(-1, 1, 2, 1)
    return Examples.of(images, np.where(numbers < 1000, numbers % classes, classes))


def numbers_in(split):
    return {256 * int(high) + int(low) for high, low in split.images()[:, 0, :, 0]}


def split(train, earlier=None, seed=0, **given):
    train = numbered(train)
    source = Source(tuple("abcd"[: train.labels.max() + 1]), train, **given)
    return Splits(source, 0.2, seed, "report", True, earlier)


def roles(splits):
    trained = holding_out.for_training(splits.dataset)
    return [*map(numbers_in, (trained.train, trained.validation, splits.test))]


@pytest.fixture(autouse=True)
def no_copies(monkeypatch):
    monkeypatch.setattr(
        "hwnas.data.splitting.splits.find_copies", lambda *_: np.zeros((2, 0), np.int64)
    )


@given(st.integers(0, 99), st.integers(0, 200), st.sampled_from([0, 3, 40]))
def test_every_example_keeps_its_role_over_generations(seed, more, of_new_class):
    rng, numbers, earlier = np.random.default_rng(seed), np.arange(150), None
    seen = [set(), set(), set()]
    for added in ([], range(150, 150 + more), range(1000, 1000 + of_new_class)):
        numbers = rng.permutation([*numbers, *added])
        present = numbers[5:] if len(added) > 3 else numbers  # some are missing for a while
        present = np.union1d(present, added).astype(int)[::-1]
        splits = split(present, earlier, seed)
        now = roles(splits)
        assert sum(map(len, now)) == len(present)
        assert all(was & {*present} <= is_now for was, is_now in zip(seen, now, strict=True))
        seen, earlier = [a | b for a, b in zip(seen, now, strict=True)], splits.remembered(True)
    assert not of_new_class or all(max(now[role]) >= 1000 for role in (0, 2))


def test_a_few_new_examples_are_all_trained_on():
    earlier = split(range(150)).remembered(True)
    assert {150, 151, 152, 153} <= roles(split(range(154), earlier))[0]


def test_examples_that_were_moved_across_a_given_test_split_are_left_out():
    earlier = split(range(90), test=numbered(range(90, 120))).remembered(True)
    splits = split(range(10, 100), earlier, test=numbered([*range(10), *range(100, 130)]))
    trained, validation, test = roles(splits)
    assert (trained | validation, test) == ({*range(10, 90)}, {*range(100, 130)})
    assert "10 examples are new" in str(splits.findings) and "leaves out 20" in str(splits.findings)


def test_a_new_example_joins_its_group_and_a_changed_file_is_known_by_its_name():
    names, keys = [f"{n}.png" for n in range(151)], [*range(150)]
    first = split(range(150), names=names[:150])
    tested = sorted(numbers_in(first.test))
    numbers = [600 + n if n == tested[0] else n for n in range(151)]
    source = Source(tuple("abc"), numbered(numbers), names=names, keys=[*keys, tested[1]])
    second = Splits(source, 0.2, 5, "auto", True, first.remembered(True))
    assert numbers_in(second.test) == {600 + tested[0], *tested[1:], 150}


def test_a_recording_that_is_cut_otherwise_stays_in_its_split():
    first = split(range(150), names=[f"{n}.wav at 0.5 s" for n in range(150)])
    names = [f"{n}.wav at 1.25 s" for n in range(150)]
    second = split(range(600, 750), first.remembered(True), seed=7, names=names)
    assert numbers_in(second.test) == {600 + number for number in numbers_in(first.test)}


def test_an_array_on_another_scale_is_refused():
    earlier = split(range(150), levels=Levels(0, 900)).remembered(True)
    earlier.write(Path("examples.json"))
    assert split(range(151), earlier.read(Path("examples.json")), levels=Levels(0, 900)).test
    with pytest.raises(HwnasError, match="change the scale"):
        split(range(151), earlier, levels=Levels(0, 901))


def model_of(blocks, classes, dataset):
    torch.manual_seed(len(blocks))
    network = Network(Architecture(tuple(blocks), TaskShape(Shape(8, 8, 1), len(classes))))
    for norm in (m for m in network.modules() if isinstance(m, torch.nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.running_var):
            tensor.data.uniform_(0.5, 2)
        norm.bias.data.uniform_(0, 0.5)
    return TrainedModel(network.folded(), None, classes, dataset.offset, dataset.scale)


@pytest.mark.parametrize("kind", ["plain", "residual", "separable", "inverted"])
@pytest.mark.parametrize("in_training", [True, False])
def test_an_heir_gives_the_same_logits_for_the_classes_that_it_shares(kind, in_training):
    images = np.random.default_rng(0).integers(256, size=(60, 8, 8, 1), dtype=np.uint8)
    examples = Examples.of(images, np.arange(60) % 3)
    dataset = Dataset(examples, examples, ("ant", "bee", "cat"))
    blocks = Block("plain", 8), Block(kind, 16, stride=2, skip=kind == "residual", expansion=2)
    model = model_of(blocks, ("cat", "ant"), dataset)
    heir = Network(Architecture(blocks, Classify().shape(dataset)))
    inherit(heir, model, dataset, Classify())
    batch = torch.from_numpy(images).permute(0, 3, 1, 2)
    with torch.no_grad():
        found, wanted = heir.train(in_training)(batch / 128)[:, [2, 0]], model.float_logits(batch)
    assert (found - wanted).abs().max() < 0.2 * wanted.std(0).min()


def test_the_share_counts_the_weights_that_overlap():
    def graph(*blocks):
        return lower(Architecture(blocks, TaskShape(Shape(8, 8, 1), 2)))

    narrow, wide = (graph(Block("plain", n), Block("plain", 2 * n)) for n in (4, 8))
    assert inherited_share(wide, narrow) == 1
    assert inherited_share(narrow, wide) == pytest.approx((4 + 4 * 8) / (8 + 8 * 16))
    other = graph(Block("plain", 8), Block("separable", 16))
    assert inherited_share(wide, other) == pytest.approx(72 / (72 + 72 + 128))


def test_a_new_class_starts_from_the_model_on_its_board_and_outlives_that_run(build):
    first = build(60, board="rp2040", limits__latency_ms=500)
    tested = FinishedRun(first, None, ()).read_data(first.trials[0].architecture).test_split
    save_digits("data.npz", classes=4)
    second = build(50, out="next", from_run="run")
    shutil.rmtree("run")
    assert (second.card["board"], second.card["limits"]["latency_ms"]) == ("rp2040", 500)
    assert second.trials[0].knobs == first._history.trials[0].knobs
    assert events("next", "plan")[0]["start"] == "earlier/model.npz"
    data = FinishedRun(second, None, ()).read_data(second.trials[0].architecture)
    assert {*map(bytes, tested.images())} < {*map(bytes, data.test_split.images())}
    assert build(50, out="next", from_run="run").card == hwnas.export("next").card
    with pytest.raises(HwnasError, match="hold_out=false"):
        build(50, out="third", from_run="next", proxy__hold_out=False)


def test_the_rate_falls_with_all_the_training_that_is_inherited(build, machine, monkeypatch):
    rates, configure = [], Classifier.configure_optimizers
    monkeypatch.setattr(
        Classifier, "configure_optimizers", lambda self: rates.append(self.lr) or configure(self)
    )
    behind = build(60).winner.finalists[0].epochs
    assert rates[-1] == 0.02
    for earlier, out in (("run", "second"), ("second", "third")):
        run = build(50, out=out, from_run=earlier)
        [plan], first = events(out, "plan"), events(out, "segment")[0]
        new = round(first["epochs"] * first["epoch_steps"] / 13)  # 410 examples, 32 a step
        assert plan["inherited_epochs"] == behind
        assert rates[-1] == pytest.approx(0.02 * (new / (new + behind)) ** 0.5)
        assert run.card["accuracy_int8"] > 0.9
        behind += run.winner.finalists[0].epochs
    build(50, out="own", from_run="third", train__lr=0.03)
    assert rates[-1] == 0.03


@pytest.mark.parametrize(
    ("classes", "settled"),
    [("ab", {"flip": False, "noise": 10}), ("abcd", {"flip": False}), ("abd", {})],
)
def test_a_new_class_reopens_only_the_augmentation_that_did_no_harm(classes, settled, monkeypatch):
    monkeypatch.setattr(QuantizedModel, "load", lambda _: SimpleNamespace(classes=tuple("abc")))
    choices = {"augmentation": {"flip": False, "noise": 10}}
    earlier = Earlier("run", {}, {}, 1, None, choices, Path("model.npz"), None)
    assert earlier.handed_on(Chosen(), classes).augmentation == settled


def test_a_second_board_gets_what_fits_it_and_a_folder_of_its_own(build):
    first = build(50, out=None, board="nrf52840")
    limit = 0.8 * first.card["costs"]["flash_kb"]
    second = build(50, out=None, board="rp2040", from_run=first, limits__flash_kb=limit)
    assert second.folder == Path("runs/data-rp2040") and second.card["costs"]["flash_kb"] <= limit
    assert events(second, "plan")[0]["start"]
    assert build(50, out=None, from_run=first).folder == Path("runs/data-nrf52840-2")
    np.savez(
        "large.npz",
        x=np.random.default_rng(0).integers(99, size=(30, 9, 9), dtype=np.uint8),
        y=np.arange(30) % 3,
    )
    with pytest.raises(HwnasError, match="8x8x1, and these are 9x9x1"):
        build(50, data="large.npz", from_run=first)


def test_a_config_overrules_what_is_inherited(build):
    build(40, board="rp2040", target__app_ram_kb=8)
    Path("mine.yaml").write_text("limits: {latency_ms: 77}\ntarget: {init_args: {app_ram_kb: 64}}")
    keys = check_build_keys("data.npz", None, "next", {"config": "mine.yaml"})
    settings = Request("data.npz", keys, "run").settings
    assert settings.limits == {"latency_ms": 77}
    assert (settings.target.board_name, settings.target.limits["ram_kb"]) == ("rp2040", 200)


def test_a_run_of_an_earlier_release_serves_while_its_data_is_unchanged(build, monkeypatch):
    from hwnas.data.public import Digits
    from hwnas.data.splitting.remembered import Role

    old = Path(shutil.copytree(ROOT / "tests/released/format-1", "old"))
    assert [*Earlier.of_run(old).examples.roles.values()].count(Role.TEST) == 269
    source = Digits().read()
    fewer = Examples.of(source.train.images()[:900], source.train.labels[:900])
    monkeypatch.setattr(Digits, "read", lambda self: replace(source, train=fewer))
    with pytest.raises(HwnasError, match="does not list its examples"):
        build(from_run=old)


def test_outputs_that_are_no_classes_are_inherited_by_position():
    images = np.random.default_rng(0).integers(256, size=(20, 8, 8, 1), dtype=np.uint8)
    examples = Examples.of(images, np.zeros(20), np.zeros((20, 3)))
    dataset = Dataset(examples, examples, ("all",))
    model = replace(model_of([Block("plain", 8)], "abc", dataset), classes=("all",))
    inherit(heir := Network(model.architecture), model, dataset, Regress())
    assert torch.equal(heir.layers[-1].weight, model.network.layers[-1].weight)
