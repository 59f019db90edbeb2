"""What the report shows of an anomaly detector: each fault, the scores, and the worst examples."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.runs.threshold import Events
from hwnas.support.wording import counted
from hwnas.tasks.anomaly.alarms import alarms_in, played
from hwnas.tasks.anomaly.baseline import STEPS
from hwnas.tasks.anomaly.ranking import auc, faults_in
from hwnas.tasks.anomaly.threshold import baseline_of
from hwnas.tasks.calibration import Promise, TestRun

EXHIBITS, MOST_POINTS, MOST_DECISIONS = 12, 2000, 3000
STRICT = 0.01  # the share of false alarms at which detectors are compared
NO_FAULTS = (
    "With no faults to test on, the score is the share of normal examples that pass, and says "
    "nothing of how many faults it finds."
)


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """Each is of the test examples.

    Attributes:
        labels: For each mode or fault its `name`, whether it `is_fault`, its `examples`, and how
            many are `flagged`. Beside normal examples a fault has its `auc` with an `interval`,
            and how many score above all but 1% of the normal ones, as `strictly`. Of some
            stretches that were `played` through a stream, so many `raised` an alarm.
        timeline: The label and the score of examples, in the order of their files and times.
        false_alarms: The normal examples with the highest scores, as the report's exhibits.
        misses: The faults with the lowest.
    """

    labels: Sequence[Mapping[str, Any]]
    timeline: Sequence[tuple[int, float]]
    false_alarms: Sequence[Mapping[str, Any]]
    misses: Sequence[Mapping[str, Any]]

    def totals(self, is_fault: bool, *keys: str) -> list[int]:
        own = [label for label in self.labels if label["is_fault"] == is_fault]
        return [sum(label.get(key, 0) for label in own) for key in keys]

    def alarm_text(self) -> str:
        count, raised = self.totals(True, "played", "raised")
        stretches = counted(count, "faulty stretch", "faulty stretches")
        return f" In the test, {raised:,} of {stretches} raise an alarm." * bool(count)

    def __str__(self) -> str:
        normal, alarms = self.totals(False, "examples", "flagged")
        faults, found, strictly = self.totals(True, "examples", "flagged", "strictly")
        wrongly = f"calls {alarms:,} of {counted(normal, 'normal example')} anomalous"
        rightly = f"finds {found:,} of {counted(faults, 'faulty example')}"
        if not faults:
            return f"It {wrongly}. {NO_FAULTS}"
        if not normal:
            return f"It {rightly}. With no normal examples, the score is that share."
        return (
            f"It {rightly}, and {wrongly}. At {STRICT:.0%} false alarms it would find {strictly:,}."
        )


def measured(test: TestRun, promise: Promise) -> Measurements:
    examples, is_fault, rows = test.examples, faults_in(test.examples), []
    baseline, highest, rules = baseline_of(promise), promise["highest"], Events.of(promise)
    scores = baseline.scores(test.outputs)
    present, places = np.unique(examples.labels, return_inverse=True)
    for label in present:
        own = examples.labels == label
        row = {"name": test.dataset.class_names[label], "is_fault": bool(is_fault[own].any())}
        row |= {"examples": int(own.sum()), "flagged": int((scores[own] > highest).sum())}
        if row["is_fault"] and not is_fault.all():
            found = auc(scores[own | ~is_fault], examples.subset(own | ~is_fault))
            strict = np.quantile(scores[~is_fault], 1 - STRICT, method="inverted_cdf")
            row |= {"auc": found.accuracy, "interval": found.interval}
            row["strictly"] = int((scores[own] > strict).sum())
        if rules and test.is_own:
            raised, decisions = [], 0
            for heard in played(examples.subset(own), test.model, baseline, rules.step):
                raised.append(bool(alarms_in(heard, rules)))
                if (decisions := decisions + len(heard)) >= MOST_DECISIONS // len(present):
                    break
            row |= {"played": len(raised), "raised": sum(raised)}
        rows.append(row)
    names = test.names("test", examples)
    order = sorted(range(len(names)), key=lambda i: _in_time(names[i]))
    shown = order[:: 1 + (len(order) - 1) // MOST_POINTS]

    def exhibits(chosen: NDArray[np.bool_], sign: int) -> list[dict[str, Any]]:
        found = []
        for i in sorted(np.flatnonzero(chosen).tolist(), key=lambda i: sign * scores[i])[:EXHIBITS]:
            exhibit = examples.kind.display(examples, i).encoded()
            caption = f"{rows[places[i]]['name']}, score {scores[i] / STEPS:.2f}"
            found.append(exhibit | {"name": names[i], "caption": caption})
        return found

    return Measurements(
        labels=rows,
        timeline=[(int(places[i]), float(scores[i] / STEPS)) for i in shown],
        false_alarms=exhibits(~is_fault & (scores > highest), -1),
        misses=exhibits(is_fault & (scores <= highest), 1),
    )


def _in_time(name: str) -> list[Any]:
    """Sorts `log2.csv at 5 s` before `log2.csv at 10 s`, and both before `log10.csv`."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
