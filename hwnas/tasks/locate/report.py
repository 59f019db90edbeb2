"""The part of the report for a model that locates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hwnas.runs.assessment import Assessment
from hwnas.support.sections import COLOURS, GREY, Highlight, Section, Share
from hwnas.support.wording import counted
from hwnas.tasks.locate.assessing import Measurements
from hwnas.tasks.locate.matching import f1


def sections(assessment: Assessment, radius: float) -> list[Section]:
    found, grid = Measurements(**assessment.details), assessment.threshold["grid"]
    near = f", or within {radius:.1%} of the frame of its point" if radius else ""
    overview = Section(
        "How it does on the test pictures",
        f"The model marks centres on a grid of {grid['columns']} by {grid['rows']} cells. An "
        f"object is found if a centre of its class lies inside its box{near}. Any other centre is "
        "an extra, or false positive.",
    )
    _thresholds(overview, found, assessment.threshold)
    _counts(overview, found)
    pictures = sum(count for *_, count in found.counts)
    hits, answers, true, _ = np.sum(found.classes, 0).tolist()
    text = (
        f"It finds {hits:,} of {counted(true, 'object')} in {counted(pictures, 'test picture')}, "
        f"and adds {counted(answers - hits, 'false positive')}."
    )
    overview.highlights = [
        Highlight("objects found", Share(hits, true).percent if true else "None", text)
    ]
    overview.header = ["class", "precision", "recall", "F1", "mean count error", "mean count bias"]
    overview.rows = [
        [name, *_class_row(counts, pictures), round(surplus / pictures, 2)]
        for name, counts, surplus in zip(
            assessment.classes, found.classes, found.surpluses, strict=True
        )
    ]
    mistakes = Section(
        "Misses and extras",
        "Pictures ranked by their misses plus extras. A blue dot is a found object, a yellow box a "
        "missed one, and a red cross an extra. Some may be mistakes in the labels.",
        exhibits=found.mistakes,
    )
    return [overview, mistakes] if found.mistakes else [overview]


def _class_row(counts: Sequence[int], pictures: int) -> list[object]:
    hits, found, true, errors = counts
    shares = (Share(hits, total) if total else None for total in (found, true))
    score = round(float(f1(hits, found, true)), 3) if found + true else None
    return [*shares, score, round(errors / pictures, 2)]


def _thresholds(section: Section, found: Measurements, promise: Mapping[str, Any]) -> None:
    true = sum(counts[2] for counts in found.classes)
    if not (found.curve and true):
        return
    confidences, hits, answers = np.array(found.curve).T
    caption = "Precision and recall. A lower threshold misses fewer objects, and adds extras."
    with section.chart(caption, "confidence threshold", "share", name="thresholds") as axes:
        axes.step(confidences, hits / answers, where="post", color=COLOURS[0], label="precision")
        axes.step(confidences, hits / true, where="post", color=COLOURS[1], label="recall")
        axes.step(confidences, f1(hits, answers, true), where="post", color=COLOURS[2], label="F1")
        axes.axvline(promise["least_confidence"], color=GREY, linestyle="--", label="the threshold")
        axes.axvline(0.5, color=GREY, linestyle=":", label="counted from")
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _counts(section: Section, found: Measurements) -> None:
    true, given, pictures = np.array(found.counts).T
    caption = "Predicted against true counts. A larger dot stands for more pictures."
    numbers: list[list[Any]] = [["true", "counted", "pictures"], *map(list, found.counts)]
    with section.chart(caption, "true count", "predicted count", numbers, "counts") as axes:
        axes.axline((0, 0), slope=1, color=GREY, linestyle="--")
        axes.scatter(true, given, 12 + 150 * (pictures - 1) / pictures.max(), COLOURS[0], alpha=0.7)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
