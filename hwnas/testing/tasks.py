"""What a task must do for training, for the card and the report, for `predict` and for a device."""

import dataclasses
import json
import math
import pickle
from types import SimpleNamespace
from typing import Any

import torch

from hwnas.architecture import Architecture, Block
from hwnas.backends.c.backend import CLibrary
from hwnas.data.base import DataReader
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset
from hwnas.runs.assessment import Assessment
from hwnas.tasks import Sure, Task
from hwnas.tasks.base import as_rows
from hwnas.tasks.calibration import TestRun
from hwnas.testing.contracts import expect
from hwnas.training.classifier import Classifier
from hwnas.training.quantize import observe, to_integers
from hwnas.training.recipe import new_network
from hwnas.training.trained import TrainedModel
from hwnas.training.trainers import isolated

BATCH_SIZE = 16


def check_task(task: Task, data: DataReader) -> None:
    """Takes an untrained network through each step of the task, on data that suits it. It needs a
    C compiler."""
    task = pickle.loads(pickle.dumps(task.fitted(dataset := data.dataset)))  # as a worker gets it
    task.require_fit(dataset, Sure())
    with isolated(seed=0, threads=1):
        model = _check_training(task, dataset)
    examples = dataset.validation
    calibration: Any = SimpleNamespace(
        model=model, examples=examples, choices=1, is_held_out=True, has_known_sources=False,
        is_retargeted=False, stream_time=None, trained_on=lambda most: dataset.train,
    )  # fmt: skip
    promise = task.calibrate(calibration, Sure())
    expect(_is_plain(promise), "`calibrate` gives something other than plain JSON")
    expect(isinstance(promise.get("promise"), str), "`calibrate` gives no sentence as `promise`")
    expect(promise == task.calibrate(calibration, Sure()), "`calibrate` is not seeded")
    outputs = model.raw_logits(examples)
    rows = task.answer("file", model, outputs[0], promise)
    expect(all(map(dataclasses.is_dataclass, rows)), "`answer` gives rows that are no dataclasses")

    tried = TestRun(
        model=model, dataset=dataset, examples=examples, inputs=examples, outputs=outputs,
        names=lambda split, some: [split] * len(some),
    )  # fmt: skip
    contract = dataset.input_contract(model.input_shape, data.resize, model.input)
    assessment = Assessment(
        folder="", metric=task.metric, classes=model.classes, input=contract, board=None, limits={},
        sure={}, threshold=promise, details=task.assess(tried, promise),
    )  # fmt: skip
    expect(_is_plain(assessment.details), "`assess` gives something other than plain JSON")
    task.facts(assessment), task.sections(assessment)

    backend = CLibrary()
    card = {"task": task.contract(), "sure": promise, "input": contract, "classes": model.classes}
    card |= {"output": dataclasses.asdict(model.output), **backend.describe(model.integers)}
    inputs, samples = model.input.quantized(examples.images()), dataset.kind.samples(examples)
    run = backend.verify(backend.files(model.integers, card), card, inputs, outputs, samples)
    expect(run.logits is not None, " ".join(run.entries["c"]["unverified"]))


def _check_training(task: Task, dataset: Dataset) -> TrainedModel:
    front_end = next(iter(dataset.kind.front_ends), None)
    architecture = Architecture((Block("plain", 4),), task.shape(dataset), front_end)
    network = new_network(architecture)
    batches = [*Batches(dataset, dataset.validation, BATCH_SIZE)]
    loss = Classifier().around(network, dataset, task).training_step(batches[0], 0)
    expect(loss.ndim == 0 and math.isfinite(loss.item()), "`loss` is not one finite number")
    expect(loss.requires_grad, "`loss` has no gradient")

    folded, images = network.folded(), [batch.images for batch in batches]
    with torch.no_grad():
        outputs = torch.cat([*map(folded, images)])
    credits = task.credits(as_rows(outputs), dataset.validation)
    expect(credits.shape == (len(outputs),), "`credits` are not one for each example")
    expect(((credits >= 0) & (credits <= 1)).all(), "`credits` do not lie between 0 and 1")
    found = task.score(as_rows(outputs), dataset.validation, dataset.balanced_metric)
    low, high = found.interval
    expect(0 <= low <= found.accuracy <= high <= 1, "`score` lies outside its interval, or 0 to 1")
    near, far = (task.distance(outputs, outputs * factor) for factor in (1, -9))
    expect(0 == near < far <= 1, "`distance` does not rise from 0 to at most 1")

    integers = to_integers(folded, observe(folded, images, dataset), dataset.scale)
    return TrainedModel(folded, integers, dataset.class_names, dataset.offset, dataset.scale)


def _is_plain(value: object) -> bool:
    return json.dumps(value, default=lambda _: 0) == json.dumps(value, default=lambda _: 1)
