"""A regression's part of the report."""

import numpy as np

from hwnas.support.sections import COLOURS, GREY, Rows, Section
from hwnas.tasks.regress.assessing import Measurements, amount
from hwnas.tasks.regress.bins import Bins

BANDS = 5


def sections(found: Measurements, bins: Bins, margin: float, unit: str) -> list[Section]:
    overview, suffix = Section("How it does on the test examples"), f" ({unit})" * bool(unit)
    truths, answers = np.transpose(found.points)
    differences = bins.differences(answers, truths)
    if len(truths) < found.count:
        overview.note = f"The points and the table are of {len(truths):,} of the examples."
    caption = "Predicted against true. The band is the interval."
    if bins.wraps:
        caption += " An answer across the wrap is drawn on the side of its true value."
    numbers: Rows = [["true", "predicted"], *map(list, found.points)]
    with overview.chart(caption, f"true{suffix}", f"predicted{suffix}", numbers, "values") as axes:
        ends = np.array([truths.min(), truths.max()])
        axes.fill_between(ends, ends - margin, ends + margin, color=GREY, alpha=0.3, linewidth=0)
        axes.plot(truths, truths + differences, ".", ms=3, alpha=0.7)
    caption = "The share of the answers that are within each error."
    with overview.chart(caption, f"error{suffix}", "share", name="errors") as axes:
        axes.plot(np.sort(abs(differences)), np.arange(1, len(truths) + 1) / len(truths))
        axes.axvline(margin, color=COLOURS[1], linestyle="--", label=f"the margin: {margin:g}")
        axes.set(xlim=(0, None), ylim=(0, 1.02))
    if found.conditions:
        _conditions(overview, found, f"mean error{suffix}")
    overview.header = [f"true value{suffix}", "examples", "mean error", "bias", "worst error"]
    edges = np.histogram_bin_edges(truths, BANDS)
    bands = np.digitize(truths, edges[1:-1])
    overview.rows = [
        [
            f"{truths[bands == band].min():g} to {truths[bands == band].max():g}",
            *(len(own), float(abs(own).mean()), float(own.mean()), float(abs(own).max())),
        ]
        for band in range(BANDS)
        if len(own := differences[bands == band])
    ]
    worst = Section("The worst examples", "A large error may be the label's.")
    worst.exhibits = [
        {**one, "caption": f"{one['value']:g} read as {one['answer']:.5g} {unit}".strip()}
        for one in found.mistakes
    ]
    return [overview, worst]


def _conditions(section: Section, found: Measurements, title: str) -> None:
    caption = "With the faults of a real device. One that changes the value itself must raise it."
    errors = [*found.conditions.values()]
    numbers: Rows = [["fault", title], *map(list, found.conditions.items())]
    with section.chart(caption, title, "", numbers, "faults") as axes:
        colours = [GREY, *[COLOURS[0]] * (len(errors) - 1)]
        bars = axes.barh([*found.conditions], errors, color=colours)
        axes.bar_label(bars, [*map(amount, errors)], padding=3, size=8)
        axes.margins(x=0.35)
        axes.invert_yaxis()
        axes.grid(False)
