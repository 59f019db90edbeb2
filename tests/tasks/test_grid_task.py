"""A task from outside the package with the grid head: where in a picture a bright spot is."""

from dataclasses import dataclass

import numpy as np
import torch

from hwnas.architecture import TaskShape
from hwnas.data import DataReader, Examples, Source
from hwnas.tasks import Task
from hwnas.testing import check_task
from tests.backends.firmware import needs

pytestmark = needs("gcc")
HEIGHT, WIDTH = 12, 16


@dataclass(frozen=True)
class Place:
    file: str
    y: float
    x: float


def places(grids):
    """The middle of each grid's best cell, as shares of its sides."""
    sides = grids.shape[1:3]
    best = (grids[..., 1] - grids[..., 0]).reshape(len(grids), -1).argmax(1)
    return (np.stack(np.unravel_index(best, sides), 1) + 0.5) / sides


class Spot(Task):
    metric = "nearness"
    c_template = """
{% macro answer_signature(int8) %}int model_first_lead(const {{ int8 }} *output){% endmacro %}
{% macro answer_body() %}  return output[1] - output[0];{% endmacro %}
"""

    def shape(self, dataset):
        return TaskShape(dataset.train.shape, 2, "grid")

    def loss(self, outputs, truth, settings):
        height, width = outputs.shape[2:]
        cells = (truth[:, 0] * height).long() * width + (truth[:, 1] * width).long()
        return torch.nn.functional.cross_entropy((outputs[:, 1] - outputs[:, 0]).flatten(1), cells)

    def credits(self, outputs, examples):
        return 1 - abs(places(outputs) - examples.targets).max(1)

    def calibrate(self, calibration, sure):
        return {"promise": "It finds the spot."}

    def answer(self, file, model, outputs, promise):
        return [Place(file, *places(model.dequantized(outputs)[None])[0].tolist())]


def picture(y, x):
    rows, columns = (np.mgrid[:HEIGHT, :WIDTH] + 0.5) - [[[y * HEIGHT]], [[x * WIDTH]]]
    return (30 + 220 * np.exp(-(rows**2 + columns**2) / 3)).astype(np.uint8)


class Spots(DataReader):
    def read(self):
        targets = np.random.default_rng(0).uniform(0.05, 0.95, (40, 2)).astype(np.float32)
        images = np.array([picture(*target) for target in targets])[..., None]
        return Source(("all",), Examples.of(images, np.zeros(40), targets))


def test_it_keeps_the_contract_of_a_task():
    check_task(Spot(), Spots(grouping="none"))
