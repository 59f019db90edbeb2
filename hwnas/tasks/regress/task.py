"""The task of reading one number from each example. What needs torch, SciPy or matplotlib is
imported when it is used, since `predict` needs none of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import TaskShape
from hwnas.data.augmentation import Augmentation
from hwnas.data.dataset import VALUES, Dataset, Examples
from hwnas.data.kinds import Traits
from hwnas.events import notify
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import Assessment
from hwnas.support.errors import require
from hwnas.support.parts import arguments_of
from hwnas.tasks.base import LossSettings, Outputs, Played, Task, as_rows
from hwnas.tasks.calibration import Calibration, Promise, Sure, TestRun
from hwnas.tasks.probing import Floats, Probe, ridge
from hwnas.tasks.regress import assessing
from hwnas.tasks.regress.assessing import Measurements, amount, plain, values_of
from hwnas.tasks.regress.bins import COUNT, Bins, weights_of

if TYPE_CHECKING:
    from torch import Tensor

    from hwnas.support.sections import Section

LARGEST, FINEST = 1e30, 1e-5  # for float32: a value's size, and the range as a share of that
MOST_TURNS, LONGEST_UNIT = 2, 24
DISTANCE_WEIGHT = 30.0  # of the energy distance, beside the cross-entropy
NOTABLE_BINS, NEARLY_ALL = 4, 0.9
PROBE_FACTORS = 2 ** np.arange(2, 8, 0.5)


@dataclass(frozen=True)
class Reading:
    """The true value lies from `low` to `high`, as often as the model's promise says. Those two
    do not wrap. A window of a long recording has the `seconds` of its middle."""

    file: str
    value: float
    low: float
    high: float
    seconds: float | None = None

    @property
    def digits(self) -> int:
        """The decimals that are worth showing."""
        return _decimals((self.high - self.low) / 2)


def _decimals(margin: float) -> int:
    return max(2, 1 - math.floor(math.log10(margin or 1)))


class Regress(Task):
    """Reads a number, with an interval around it. Its score, the closeness, falls from 1 to 0 as
    an example's error rises to `error_scale`. Null arguments are found from the data.

    Args:
        unit: Shown beside values. Null takes the one in the data's titles, cells or names.
        period: The value at which a dial or an angle wraps, such as 360, or 0 for none. Null takes
            a usual one, if the examples at the two ends of the values look alike.
        low: The least answer. It is lowered where the training values are lower.
        high: The greatest answer. It is raised where the training values are higher. With a period,
            it is one period above `low`.
        error_scale: The error at which an example scores 0. Null is twice the mean error of the
            best constant answer.
    """

    metric, labelling = "closeness", VALUES

    def __init__(
        self,
        unit: str | None = None,
        period: float | None = None,
        low: float | None = None,
        high: float | None = None,
        error_scale: float | None = None,
    ) -> None:
        self.unit, self.period, self.error_scale = unit, period, error_scale
        self.low, self.high = low, high
        require(0 <= (period or 0) < LARGEST, f"task.period must be 0 or more, not {period}.")
        require(
            error_scale is None or 0 < error_scale < math.inf, "task.error_scale must be above 0."
        )
        require(
            all(abs(end or 0) < LARGEST for end in (low, high))
            and (low is None or high is None or low < high),
            f"task.low and task.high must be finite and in that order, not {low} and {high}.",
        )
        require(
            not period or high is None or math.isclose(high - (low or 0), period),
            "task.high follows from task.low and task.period. Leave it out.",
        )
        require(
            len(unit or "") <= LONGEST_UNIT and (unit or "").isprintable(),
            f"task.unit must be up to {LONGEST_UNIT} printable characters.",
        )

    def fitted(self, dataset: Dataset) -> Self:
        from hwnas.data.labellings.values import inlying_range
        from hwnas.support.quantities import unit_in
        from hwnas.tasks.regress.period import period_of

        self.require_fit(dataset, Sure())
        values, unit = values_of(dataset.train), unit_in(dataset.class_names[0])
        require(
            not (self.unit and unit) or unit.casefold() == (self.unit or "").casefold(),
            f"task.unit is {self.unit}, but the data's values are in {unit}. None is converted.",
        )
        low, high = (plain(np.float32(end)) for end in inlying_range(values))
        is_bounded = self.high is not None
        period = self.period if self.period is not None or is_bounded else period_of(dataset.train)
        if period and self.period is None:
            notify(
                f"The values seem to wrap at {period:g}, as a dial's do. If they do not, "
                "give --task=Regress --task.period=0."
            )
        low, high = self._around(low, high, period) if period else self._holding(low, high)
        require(
            high - low > max(1 / LARGEST, FINEST * max(abs(low), abs(high))),
            f"Values from {low!r} to {high!r} differ too little for a device's float. Subtract "
            "an offset from them, or use a smaller unit.",
        )
        bins = Bins(low, high, bool(period))
        spread = assessing.constant_error(values if period else values.clip(low, high), bins)
        found: dict[str, Any] = {
            "unit": unit if self.unit is None else self.unit, "period": period or 0.0,
            "low": low, "high": high,
            "error_scale": self.error_scale or float(f"{2 * spread or bins.width:.3g}"),
        }  # fmt: skip
        own = arguments_of(self) or {}
        return self if own | found == own else type(self)(**own | found)

    def _around(self, low: float, high: float, period: float) -> tuple[float, float]:
        require(
            high - low <= MOST_TURNS * period,
            f"task.period is {period:g}, but the values run from {low:g} to {high:g}.",
        )
        start = self.low if self.low is not None else -period / 2 if low < -period / 8 else 0.0
        return start, start + period

    def _holding(self, low: float, high: float) -> tuple[float, float]:
        given = low if self.low is None else self.low, high if self.high is None else self.high
        if (ends := (min(low, given[0]), max(high, given[1]))) != given:
            notify("The answers' range is widened to {:g} to {:g}, for the data.".format(*ends))
        return ends

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        super().require_fit(dataset, sure)
        require(dataset.train.targets is not None, "Regress needs values, and this data has none.")
        values = values_of(dataset.train)
        require(np.ptp(values) > 0, f"Every training value is {values[0]:g}, to seven digits.")

    @cached_property
    def bins(self) -> Bins:
        assert self.low is not None and self.high is not None, "it must first be `fitted`"
        return Bins(self.low, self.high, bool(self.period))

    def shape(self, dataset: Dataset) -> TaskShape:
        return TaskShape(dataset.train.shape, COUNT, has_stream=False)

    def safe_changes(self, usual: Mapping[str, Any], dataset: Dataset) -> Mapping[str, Any]:
        """All but mixing and clutter. Even a shift may change the value, so it is tried too."""
        shift = {"shift": Augmentation().share(pictures=True)} if dataset.resizable else {}
        return shift | {name: usual[name] for name in usual if name not in ("mixing", "clutter")}

    @property
    def trial(self) -> str:
        return "hwnas.training.drift:DriftTrial"

    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        """Cross-entropy alone counts a far bin as no worse than a near one. The energy distance
        does, and is least for the same chances."""
        from torch.nn.functional import cross_entropy

        logits, wanted = outputs.float(), self.bins.shares(truth)
        gaps = logits.softmax(1) - wanted
        energy = -(gaps @ logits.new_tensor(self.bins.distances) * gaps).sum(1).mean()
        entropy = cross_entropy(logits, wanted, label_smoothing=settings.label_smoothing)
        return entropy + DISTANCE_WEIGHT * energy

    def credits(self, outputs: Outputs, examples: Examples) -> NDArray[Any]:
        return 1 - abs(self._apart(self.bins.values(outputs), values_of(examples)))

    def score_note(self, outputs: Outputs, examples: Examples) -> str:
        errors = abs(self.bins.differences(self.bins.values(outputs), values_of(examples)))
        return f"The mean error is {amount(errors.mean(), self.unit or '')}."

    def drifts(self, outputs: Outputs, changed: Outputs) -> NDArray[Any]:
        """How far up an augmentation has moved each example's answer, in units of credit."""
        return self._apart(self.bins.values(changed), self.bins.values(outputs))

    def _apart(self, values: NDArray[Any], others: NDArray[Any]) -> NDArray[np.float64]:
        assert self.error_scale
        return (self.bins.differences(values, others) / self.error_scale).clip(-1, 1)

    def probe(self, features: Floats, examples: Examples, dataset: Dataset) -> Probe:
        import torch
        from scipy.special import log_softmax

        wanted = self.bins.shares(torch.from_numpy(values_of(examples)[:, None])).double().numpy()
        probe = ridge(features, wanted - 1 / COUNT, examples.group_numbers, np.ones(len(wanted)))
        fits = [(wanted * log_softmax(one * probe.left_out, 1)).sum() for one in PROBE_FACTORS]
        return probe.times(PROBE_FACTORS[np.argmax(fits)])

    def distance(self, exact: "Tensor", rounded: "Tensor") -> float:
        gaps = self.bins.differences(*(self.bins.values(as_rows(one)) for one in (exact, rounded)))
        squares = np.square(gaps / (NOTABLE_BINS * self.bins.width))
        return float(np.mean(squares / (1 + squares)))

    def calibrate(self, calibration: Calibration, sure: Sure) -> Promise:
        """Beside the interval, the promise says how int8 outputs are read and shown: the bins'
        `weights`, the `decimals`, and the frames of a `step` along a recording."""
        from hwnas.tasks.interval import conformal_interval

        model, examples = calibration.model, calibration.examples
        is_clean = examples.is_clean
        used = examples.subset(is_clean) if is_clean.any() else examples
        weights = np.trim_zeros(weights_of(model.output.scale * np.arange(256))).tolist()
        answers = self._read(weights, model.raw_logits(used))
        errors = abs(self.bins.differences(answers, values_of(used)))
        found = conformal_interval(errors, used.group_numbers, sure, calibration.choices)
        found = found if is_clean.any() else replace(found, examples=0, error=1.0)
        is_guaranteed = calibration.is_held_out and bool(found.examples)
        text = found.text(self.unit or "", is_guaranteed, used.group_count < len(used))
        if calibration.has_known_sources:
            text += " That is for people or machines that the model knows, and not for new ones."
        step = {"step": model.front_end.frames} if model.front_end else {}
        reading = {"weights": weights, "decimals": _decimals(found.margin), **step}
        return asdict(found) | {"guaranteed": is_guaranteed, "promise": text} | reading

    def _read(self, weights: Sequence[int], outputs: NDArray[np.int64]) -> NDArray[np.float32]:
        """The device's values, for rows of int8 outputs."""
        gaps = outputs.max(1, keepdims=True).astype(np.int64) - outputs
        return self.bins.decoded(np.take([*weights, 0], gaps, mode="clip"), outputs.argmax(1))

    def answer(
        self, file: str, model: QuantizedModel, outputs: NDArray[np.int64], promise: Promise
    ) -> Sequence[Reading]:
        [value], margin = (
            self._read(promise["weights"], outputs[None]),
            np.float32(promise["margin"]),
        )
        return [Reading(file, plain(value), plain(value - margin), plain(value + margin))]

    def stream_answer(
        self, file: str, model: QuantizedModel, stretches: Sequence[Played], promise: Promise
    ) -> Sequence[Reading]:
        """A row for each window, side by side."""
        return [
            replace(self.answer(file, model, row, promise)[0], seconds=round(seconds(number), 3))
            for outputs, seconds in stretches
            for number, row in enumerate(outputs)
        ]

    def contract(self) -> dict[str, Any]:
        own: dict[str, Any] = {"unit": self.unit or "", "period": self.period}
        own |= {"low": self.low, "high": self.high, "error_scale": self.error_scale}
        own |= {"bins": self.bins.for_card()}
        reading = (
            "The outputs are logits of bins, whose centres lie bins.width apart from "
            "bins.first_centre on. The value is the mean, by their softmax, of the five centres "
            "around its median, as model_value finds it."
        )
        return super().contract() | {"name": "regress", **own, "reading": reading}

    def promise_facts(self, promise: Promise) -> list[tuple[str, str]]:
        return [("Interval", promise["promise"])]

    def assess(self, test: TestRun, promise: Promise) -> dict[str, Any]:
        read = partial(self._read, promise["weights"])
        return asdict(assessing.measured(test, self.bins, read, promise["margin"]))

    def figures(self, assessment: Assessment) -> dict[str, Any]:
        return super().figures(assessment) | {"mean_interval": assessment.details["mean_interval"]}

    def traits(self, examples: Examples) -> Traits:
        return {} if self.period else {("lower in value", "higher in value"): values_of(examples)}

    def facts(self, assessment: Assessment) -> list[tuple[str, str]]:
        found, unit = Measurements(**assessment.details), self.unit or ""
        errors = found.error_text(unit)
        errors += f" Errors go the short way round a period of {self.period:g}." * bool(self.period)
        if not self.period and found.worst > NEARLY_ALL * (self.bins.high - self.bins.low):
            errors += (
                " The worst spans nearly the whole range. If the values wrap, set task.period."
            )
        errors += f" An error of {amount(self.error_scale or 0, unit)} has a closeness of 0."
        covered = f"It holds for {found.covered:,} of the {found.count:,} test examples."
        return [("Error", errors), ("Interval", f"{assessment.threshold['promise']} {covered}")]

    def sections(self, assessment: Assessment) -> Sequence["Section"]:
        from hwnas.tasks.regress.report import sections

        found, margin = Measurements(**assessment.details), assessment.threshold["margin"]
        return sections(found, self.bins, margin, self.unit or "")
