"""A regression's part of the report."""

import numpy as np

from hwnas.support.sections import COLOURS, GREY, Highlight, Rows, Section, Share, Tone
from hwnas.tasks.regress.assessing import Measurements, amount
from hwnas.tasks.regress.bins import Bins

BANDS = 5


def sections(found: Measurements, bins: Bins, margin: float, unit: str) -> list[Section]:
    overview, suffix = Section("How it does on the test examples"), f" ({unit})" * bool(unit)
    overview.highlights = _highlights(found, margin, unit)
    truths, answers = np.transpose(found.points)
    differences = bins.differences(answers, truths)
    if len(truths) < found.count:
        overview.note = f"The points and the table are of {len(truths):,} of the examples."
    caption = "Predicted against true. The band is the prediction interval."
    if bins.wraps:
        caption += " An answer across the wrap is drawn on the side of its true value."
    numbers: Rows = [["true", "predicted"], *map(list, found.points)]
    with overview.chart(caption, f"true{suffix}", f"predicted{suffix}", numbers, "values") as axes:
        ends = np.array([truths.min(), truths.max()])
        axes.fill_between(ends, ends - margin, ends + margin, color=GREY, alpha=0.3, linewidth=0)
        axes.plot(truths, truths + differences, ".", ms=3, alpha=0.7)
    caption = "The share of the answers whose absolute error is at most this much."
    with overview.chart(caption, f"error{suffix}", "share", name="errors") as axes:
        axes.plot(np.sort(abs(differences)), np.arange(1, len(truths) + 1) / len(truths))
        axes.axvline(margin, color=COLOURS[1], linestyle="--", label=f"the interval: ±{margin:g}")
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
    worst = Section("The worst examples", "Ranked by error. A large one may be a wrong label.")
    caption = "Off by {}: {value:g} read as {answer:.4g}"
    worst.exhibits = [
        {**one, "caption": caption.format(amount(one["error"], unit), **one)}
        for one in found.mistakes
    ]
    return [overview, worst]


def _highlights(found: Measurements, margin: float, unit: str) -> list[Highlight]:
    ends = " to ".join(map(amount, found.mean_interval or ()))
    error = f"95% interval {ends}. " * bool(ends) + (
        f"Measured in int8, on {found.count:,} test examples. The best constant answer has "
        f"{amount(found.constant)}."
    )
    is_clear = (found.mean_interval or [found.mean])[-1] < found.constant
    holds = (
        "Every example gets an answer with this interval. It holds the true value for "
        f"{Share(found.covered, found.count).text} test examples."
    )
    tone: Tone = "" if is_clear else "doubtful"
    return [
        Highlight("mean error", amount(found.mean, unit), error, tone, is_score=True),
        Highlight("prediction interval", f"±{amount(margin, unit)}", holds),
    ]


def _conditions(section: Section, found: Measurements, title: str) -> None:
    caption = (
        "Robustness: the mean error on distorted test examples. A distortion that changes the "
        "true value raises it too."
    )
    errors = [*found.conditions.values()]
    numbers: Rows = [["fault", title], *map(list, found.conditions.items())]
    with section.chart(caption, title, "", numbers, "faults") as axes:
        colours = [GREY, *[COLOURS[0]] * (len(errors) - 1)]
        bars = axes.barh([*found.conditions], errors, color=colours)
        axes.bar_label(bars, [*map(amount, errors)], padding=3, size=8)
        axes.margins(x=0.35)
        axes.invert_yaxis()
        axes.grid(False)
