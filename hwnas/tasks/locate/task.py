"""The task of finding objects. What needs torch or matplotlib is imported when it is used, since
`predict` needs neither."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import TaskShape
from hwnas.data.dataset import OBJECTS, Dataset, Examples
from hwnas.data.kinds import Traits
from hwnas.data.pictures.decoding import native_shape, quiet_pillow
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import Score, interval_of
from hwnas.support.errors import require
from hwnas.support.parts import given_arguments
from hwnas.tasks.base import LossSettings, Outputs, Task
from hwnas.tasks.calibration import Calibration, Promise, Sure, TestRun
from hwnas.tasks.locate import assessing
from hwnas.tasks.locate.decoding import Grid, confidence_at
from hwnas.tasks.locate.matching import Matches, f1
from hwnas.tasks.locate.promise import SEEN, Basis, calibrated
from hwnas.tasks.locate.survey import CELLS, Survey
from hwnas.tasks.probing import Floats, Probe

if TYPE_CHECKING:
    from torch import Tensor

    from hwnas.data.batches import Batch
    from hwnas.support.sections import Section

ANSWER_BYTES = 4500  # of `model_objects`, with the float routines of a core that has no FPU
ROOM = 16, 256  # the fewest and the most objects that an example sketch has room for
_COUNTING = "To count, take the objects with a confidence of 0.5 or more, as model_count does."


@dataclass(frozen=True)
class FoundObject:
    """The centre of an object, in pixels from the top left corner of the upright picture.
    To count objects, take those with a `confidence` of 0.5 or more. The others are listed so that
    few objects are missed."""

    file: str
    label: str
    x: float
    y: float
    confidence: float


class Locate(Task):
    """Finds the centre and the class of each object in a picture. Null arguments follow from the
    training pictures.

    Args:
        cells: About how many cells the grid has along its longer side. Null takes enough for the
            small objects and for near neighbours.
        radius: For objects labelled by points, how far off a found centre may be, as a share of the
            picture's width and height. Null is half the usual distance between points, kept within
            0.01 to 0.05.
        spacing: For each class, the distance within which only the most confident centre counts, as
            shares of the width and height. Null is 0.4 of the class's usual box, or less if its
            objects crowd.
        exclusive: Whether only the most confident class counts among neighbouring cells. Null is
            true unless objects of two classes are often that near.
        surveyed: Internal: the values that were derived from the training pictures. Each run
            derives them again.
    """

    metric, labelling = "F1", OBJECTS
    columns = tuple(field.name for field in fields(FoundObject))
    evidence = 16.0  # each part of a picture has an answer
    _threshold: float | None = None

    def __init__(
        self,
        cells: int | None = None,
        radius: float | None = None,
        spacing: list[list[float]] | None = None,
        exclusive: bool | None = None,
        surveyed: dict[str, Any] | None = None,
    ) -> None:
        most = 2 * CELLS[1]
        require(
            cells is None or 1 <= cells <= most, f"task.cells must lie in 1 to {most}: {cells}."
        )
        require(radius is None or 0 < radius <= 0.5, f"task.radius must lie in (0, 0.5]: {radius}.")
        require(
            all(len(pair) == 2 and 0 <= min(pair) <= max(pair) <= 1 for pair in spacing or ()),
            f"task.spacing needs two shares from 0 to 1 for each class, not {spacing}.",
        )
        self._given_keys: dict[str, Any] = {
            "cells": cells,
            "radius": radius,
            "spacing": spacing,
            "exclusive": exclusive,
        }
        own = {key: value for key, value in self._given_keys.items() if value is not None}
        self.surveyed, values = surveyed, (surveyed or {}) | own
        self.cells: int = values.get("cells", 0)
        self.radius: float = values.get("radius", 0.0)
        self.spacing: list[list[float]] = values.get("spacing", [])
        self.exclusive: bool = values.get("exclusive", False)

    def fitted(self, dataset: Dataset) -> Self:
        """It surveys the data anew, so that a later build's grid suits its own objects."""
        survey, given, classes = _survey(dataset), self._given_keys, len(dataset.class_names)
        targets = dataset.train.targets
        assert targets is not None
        has_points = not targets[targets[..., 0] >= 0][:, 3:].any(1).all()
        require(
            has_points or given["radius"] is None,
            "task.radius is for points, and these objects all have boxes. Leave it out.",
        )
        require(
            given["spacing"] is None or len(self.spacing) == classes,
            f"task.spacing needs a pair for each of the {classes:,} classes, or null.",
        )
        radius = (self.radius if given["radius"] else survey.radius()) if has_points else 0.0
        cells = self.cells if given["cells"] else survey.cells(radius)
        surveyed = {"cells": cells, "radius": radius, "spacing": survey.spacing(radius)}
        surveyed |= {"exclusive": survey.is_exclusive(cells), "most": survey.most_objects}
        arguments: dict[str, Any] = {**(given_arguments(self) or {}), "surveyed": surveyed}
        return type(self)(**arguments)

    def promised(self, promise: Promise) -> Self:
        task = copy.copy(self)
        task._threshold = promise["output"]
        return task

    def shape(self, dataset: Dataset) -> TaskShape:
        shape, classes = dataset.train.shape, len(dataset.class_names)
        return TaskShape(shape, classes, "grid", cells=self.cells, answer_bytes=ANSWER_BYTES)

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        super().require_fit(dataset, sure)
        require(
            not len(dataset.validation) or dataset.validation.can_score,
            "No validation picture has an object, so nothing could set the threshold. Give the "
            "validation split some.",
        )

    def safe_changes(self, usual: Mapping[str, Any], dataset: Dataset) -> Mapping[str, Any]:
        return _survey(dataset).safe_changes(usual, self.radius)

    def presented(self, batch: "Batch") -> "Batch":
        from hwnas.tasks.locate.heat_maps import presented

        return presented(batch)

    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        from hwnas.tasks.locate.heat_maps import focal_loss, heat_maps

        grid = self.grid((outputs := outputs.movedim(1, -1)).shape[1:])
        wanted = heat_maps(truth, grid, self.radius) * (1 - settings.label_smoothing)
        return focal_loss(grid.heat(outputs), wanted)

    def grid(self, shape: Sequence[int]) -> Grid:
        """The grid of an HWC output."""
        assert self.spacing, "`fitted` comes first"
        return Grid.of(shape, self.spacing, self.exclusive)

    def matches(self, outputs: Outputs, examples: Examples) -> Matches:
        assert examples.targets is not None
        peaks = self.grid(outputs.shape[1:]).peaks(outputs, SEEN)
        return Matches.of(peaks, examples.targets, self.radius)

    def _counts(self, outputs: Outputs, examples: Examples) -> tuple[NDArray[np.intp], ...]:
        """Each picture's hits, peaks and objects, at the promised threshold. Before there is one,
        at the threshold that gives these examples their best F1."""
        matches, least = self.matches(outputs, examples), self._threshold
        return matches.counts(matches.best_threshold(SEEN) if least is None else least)

    def credits(self, outputs: Outputs, examples: Examples) -> NDArray[Any]:
        return np.asarray(f1(*self._counts(outputs, examples)))

    def score(self, outputs: Outputs, examples: Examples, balanced: bool) -> Score:
        """F1 over all objects. That is a weighted mean of the groups' own, so the interval counts
        each group as one draw, and large ones as worth fewer (Kish's formula)."""
        hits, found, true = self._counts(outputs, examples)
        share = float(f1(hits.sum(), found.sum(), true.sum()))
        weights = np.bincount(
            np.unique(examples.group_numbers, return_inverse=True)[1], found + true
        )
        draws = weights.sum() ** 2 / max(np.square(weights).sum(), 1)
        return Score(round(share, 6), interval_of(share, draws), len(examples), len(weights))

    def output_names(self, classes: Sequence[str], count: int) -> Sequence[object]:
        cells = count // len(classes)  # of each place of the last map
        return [(cells, cell, name) for cell in range(cells) for name in classes]

    def probe(self, features: Floats, examples: Examples, dataset: Dataset) -> Probe:
        from hwnas.tasks.locate.probing import probe

        assert examples.targets is not None
        shape, sides = self.shape(dataset), features.shape[1:3]
        grid = self.grid((*sides, shape.classes * shape.split(max(sides)) ** 2))
        return probe(features, examples.targets, examples.group_numbers, grid, self.radius)

    def distance(self, exact: "Tensor", rounded: "Tensor") -> float:
        from hwnas.tasks.locate.heat_maps import distance

        return distance(exact, rounded)

    def calibrate(self, calibration: Calibration, sure: Sure) -> Promise:
        model, examples = calibration.model, calibration.examples
        require(examples.can_score, "None of these pictures has an object to set the threshold by.")
        outputs = model.dequantized(model.raw_logits(examples))
        matches, groups = self.matches(outputs, examples), examples.group_numbers
        is_clean = examples.is_clean
        if has_clean := bool(matches.true[is_clean].any()):  # copies would flatter the model
            matches, groups = matches.subset(is_clean), groups[is_clean]
        basis = Basis(
            held_out=calibration.is_held_out,
            choices=calibration.choices,
            known_sources=calibration.has_known_sources,
            copies=not has_clean,
        )
        most = max((self.surveyed or {}).get("most", 0), matches.true.max())
        return calibrated(matches, groups, model.output, sure, basis) | {
            "grid": asdict(self.grid(outputs.shape[1:])),
            "room": int(np.clip(2 * most, *ROOM)),
        }

    def answer(
        self, file: str, model: QuantizedModel, outputs: NDArray[np.int64], promise: Promise
    ) -> Sequence[FoundObject]:
        """The x and y are shares of the frame, as on the device. `in_file` scales them."""
        peaks = Grid(**promise["grid"]).peaks(model.dequantized(outputs[None]), promise["output"])
        confidences = confidence_at(peaks.outputs, promise["prior"]).round(4).tolist()
        found = zip(peaks.labels, peaks.places.tolist(), confidences, strict=True)
        return [FoundObject(file, model.classes[k], x, y, chance) for k, (x, y), chance in found]

    def in_file(self, rows: Sequence[Any], path: Path) -> Sequence[FoundObject]:
        with quiet_pillow():
            height, width, _ = native_shape(path)
        return [replace(r, x=round(r.x * width, 1), y=round(r.y * height, 1)) for r in rows]

    def contract(self) -> dict[str, Any]:
        return super().contract() | {"name": "locate"}  # for its subclasses too

    def promise_facts(self, promise: Promise) -> list[tuple[str, str]]:
        least = f"Objects are listed from a confidence of {promise['least_confidence']:.2f}."
        return [("Misses", f"{least} {promise['promise']}"), ("Counting", _COUNTING)]

    def assess(self, test: TestRun, promise: Promise) -> dict[str, Any]:
        matches = self.matches(test.model.dequantized(test.outputs), test.examples)
        return asdict(assessing.measured(test, matches, promise["output"], promise["prior"]))

    def figures(self, assessment: Assessment) -> dict[str, Any]:
        return assessing.Measurements(**assessment.details).figures()

    def traits(self, examples: Examples) -> Traits:
        assert examples.targets is not None
        counts = (examples.targets[..., 0] >= 0).sum(1)
        sides = np.sqrt(examples.targets[..., 3:].prod(2).clip(0)) * (examples.targets[..., 0] >= 0)
        sizes = np.where(sides.any(1), sides.sum(1) / counts.clip(1), np.nan)
        words = (
            ("with fewer objects", "with more objects"),
            ("with smaller objects", "with larger objects"),
        )
        return dict(zip(words, (counts, sizes), strict=True))

    def facts(self, assessment: Assessment) -> list[tuple[str, str]]:
        found = assessing.Measurements(**assessment.details)
        return [*found.facts(), *self.promise_facts(assessment.threshold)]

    def sections(self, assessment: Assessment) -> Sequence["Section"]:
        from hwnas.tasks.locate.report import sections

        return sections(assessment, self.radius)


def _survey(dataset: Dataset) -> Survey:
    targets = dataset.train.targets
    require(
        dataset.kind.resizable and targets is not None and targets.shape[2:] == (5,),
        "Locate needs pictures whose objects are labelled by boxes or points, as docs/locate.md "
        "describes.",
    )
    assert targets is not None
    require((targets[..., 0] >= 0).any(), "No training picture has an object. Label some.")
    return Survey(dataset.train, len(dataset.class_names))
