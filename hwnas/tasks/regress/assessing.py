"""How far an integer model's values are from the true ones, in their unit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.runs.assessment import MAX_DISTORTED
from hwnas.runs.scores import TAIL
from hwnas.support.seeding import generator
from hwnas.tasks.calibration import TestRun
from hwnas.tasks.regress.bins import Bins

EXHIBITS, MOST_POINTS, CONSTANTS = 12, 1500, 101

Reader = Callable[[NDArray[np.int64]], NDArray[np.float32]]


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What the report shows of a regression. Errors are absolute, and in the values' unit.

    Attributes:
        mean_interval: The 95% interval of the `mean` error, by groups. None with only one.
        bias: The mean of the answer less the true value.
        constant: The mean error of the best constant answer.
        covered: How many of the `count` examples lie within the margin.
        beyond: How many have a value that the model cannot answer with.
        points: The true value and the answer, of a sample that has the worst.
        conditions: The mean error under each fault of a real device.
        mistakes: The worst examples: each one's `name`, `value`, `answer` and `error`, and in base
            64 a JPEG `picture` and any WAV `sound`.
    """

    count: int
    mean: float
    mean_interval: Sequence[float] | None
    p95: float
    worst: float
    bias: float
    constant: float
    covered: int
    beyond: int
    points: Sequence[Sequence[float]]
    conditions: Mapping[str, float]
    mistakes: Sequence[Mapping[str, Any]]

    def error_text(self, unit: str) -> str:
        ends = self.mean_interval and " (95% interval {} to {})".format(
            *map(amount, self.mean_interval)
        )
        text = (
            f"The mean error is {amount(self.mean, unit)}{ends or ''}, the 95th percentile "
            f"{amount(self.p95)} and the worst {amount(self.worst)}. The best constant answer has "
            f"a mean error of {amount(self.constant)}."
        )
        beyond = f" The values of {self.beyond:,} lie beyond the range that it was trained on."
        return text + beyond * bool(self.beyond)


def amount(number: float, unit: str = "") -> str:
    """Three digits, and any unit."""
    return f"{float(f'{number:.3g}'):,.10g} {unit}".strip()


def values_of(examples: Examples) -> NDArray[np.float32]:
    assert examples.targets is not None
    return examples.targets[:, 0]


def constant_error(values: NDArray[Any], bins: Bins) -> float:
    """The mean error of the best constant answer."""
    answers = np.quantile(values, np.linspace(0, 1, CONSTANTS), method="nearest")
    return min(float(abs(bins.differences(values, answer)).mean()) for answer in answers)


def measured(test: TestRun, bins: Bins, read: Reader, margin: float) -> Measurements:
    """`read` gives the values of int8 outputs."""
    examples, truths, answers = test.examples, values_of(test.examples), read(test.outputs)
    errors = abs(differences := bins.differences(answers, truths))
    worst, names = np.argsort(-errors, kind="stable")[:EXHIBITS], test.names("test", examples)
    shown = np.union1d(worst, generator(0, "points").permutation(len(errors))[:MOST_POINTS])

    def exhibit(i: int) -> dict[str, Any]:
        numbers = {"value": truths[i], "answer": answers[i], "error": np.float32(errors[i])}
        return (
            examples.kind.display(examples, i).encoded()
            | {name: plain(number) for name, number in numbers.items()}
            | {"name": names[i]}
        )

    return Measurements(
        count=len(errors),
        mean=float(errors.mean()),
        mean_interval=_mean_interval(errors, examples.group_numbers),
        p95=float(np.quantile(errors, 0.95)),
        worst=float(errors.max()),
        bias=float(differences.mean()),
        constant=constant_error(truths, bins),
        covered=int(np.count_nonzero(errors <= margin)),
        beyond=int(np.count_nonzero((truths < bins.low) | (truths > bins.high))) * (not bins.wraps),
        points=[[plain(truths[i]), plain(answers[i])] for i in shown],
        conditions=_conditions(test, bins, read) if test.is_own else {},
        mistakes=[*map(exhibit, worst.tolist())],
    )


def plain(number: np.float32) -> float:
    """The shortest decimal that is the same float32."""
    return float(str(number))


def _mean_interval(errors: NDArray[np.float64], groups: NDArray[np.int64]) -> list[float] | None:
    """Student's interval with cluster-robust errors, on the log of the mean, as errors are skew."""
    from scipy.special import stdtrit  # which predict need not load

    mean, members = errors.mean(), np.unique(groups, return_inverse=True)[1]
    if (count := members.max() + 1) < 2 or not mean:
        return None
    sums, shares = (np.bincount(members, one) / len(errors) for one in (errors - mean, None))
    spread = np.linalg.norm(sums / (1 - shares)) * ((count - 1) / count) ** 0.5  # the jackknife's
    reach = stdtrit(count - 1, 1 - TAIL) * spread / mean
    return [float(mean * np.exp(sign * min(reach, 10))) for sign in (-1, 1)]


def _conditions(test: TestRun, bins: Bins, read: Reader) -> dict[str, float]:
    some = test.inputs.divide(MAX_DISTORTED, 0, "conditions")[0].resized(test.model.input_shape)
    return {
        name: float(abs(bins.differences(answers, values_of(some))).mean())
        for name, changed in some.kind.faults(some)
        for answers in [read(test.model.raw_logits(some.holding(changed)))]
    }
