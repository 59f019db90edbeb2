"""An anomaly detector's part of the report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from hwnas.runs.scores import share_text
from hwnas.support.sections import COLOURS, GREY, Section, Share
from hwnas.tasks.anomaly.assessing import STRICT, Measurements

BINS, LOWEST, MOST_NAMED, MAX_LABEL = 30, 0.1, 6, 18


def sections(found: Measurements, promise: Mapping[str, Any]) -> list[Section]:
    lines = {"threshold": (promise["threshold"], "--")}
    if events := promise.get("events"):
        lines["alarm"] = events["threshold"], ":"
    marks = [value for value, _ in lines.values()]
    overview = Section("How it does on the test examples")
    labels, scores = np.array(found.timeline).T
    scores, series = scores.clip(LOWEST), np.array([*_series(found)])[labels.astype(int)]
    names = sorted({*series.tolist()}, key=lambda name: (name != "normal", name))
    colours = dict(zip(names, COLOURS[names[0] != "normal" :], strict=False))
    ends = min(scores.min(), *marks) / 1.1, max(scores.max(), *marks) * 1.1
    edges = np.geomspace(*ends, BINS + 1)
    numbers: list[list[Any]] = [["examples", "from", "to", "share"]]
    caption = "The scores. Those beyond the threshold are anomalous."
    with overview.chart(caption, "score", "share of each", numbers, "scores") as axes:
        for name, colour in colours.items():
            shares = np.histogram(scores[series == name], edges)[0] / (series == name).sum()
            axes.stairs(shares, edges, color=colour, label=name)
            numbers += [[name, *row] for row in np.c_[edges[:-1], edges[1:], shares].tolist()]
        for name, (value, style) in lines.items():
            axes.axvline(value, label=name, color=GREY, linestyle=style)
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis, ends)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = "The timeline, in the order of the files' names and then of time."
    with overview.chart(caption, "example", "score", name="timeline") as axes:
        for name, colour in colours.items():
            places = np.flatnonzero(series == name)
            axes.plot(places, scores[places], ".", color=colour, markersize=3, label=name)
        for name, (value, style) in lines.items():
            axes.axhline(value, label=name, color=GREY, linestyle=style)
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis, ends)
    strictly = f"found at {STRICT:.0%} false alarms"
    overview.header = ["examples", "truth", "called anomalous", "AUC (95% interval)", strictly]
    overview.rows = [*map(_row, found.labels)]
    if "played" in found.labels[0]:
        overview.header = [*overview.header, "stretches that raise an alarm"]
        pairs = zip(overview.rows, found.labels, strict=True)
        overview.rows = [[*row, Share(one["raised"], one["played"])] for row, one in pairs]
    alarms = Section("The worst false alarms", "Normal test examples with the highest scores.")
    misses = Section("The worst misses", "Faults with the lowest scores.")
    alarms.exhibits, misses.exhibits = found.false_alarms, found.misses
    return [overview, alarms, misses]


def _series(found: Measurements) -> list[str]:
    """What each label is drawn as. Many faults are drawn as one."""
    are_few = sum(label["is_fault"] for label in found.labels) <= MOST_NAMED
    faults = (
        label["name"].lstrip("_")[:MAX_LABEL] if are_few else "faults" for label in found.labels
    )
    pairs = zip(faults, found.labels, strict=True)
    return [name if label["is_fault"] else "normal" for name, label in pairs]


def _plain_ticks(axis: Axis, ends: tuple[float, float]) -> None:
    """The page draws no mathematics, which a log axis would write."""
    steps = (1, 2, 5) if ends[1] > 8 * ends[0] else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def _row(label: Mapping[str, Any]) -> list[object]:
    count, truth = label["examples"], "fault" if label["is_fault"] else "normal"
    row = [label["name"], truth, Share(label["flagged"], count)]
    if "auc" not in label:
        return [*row, None, None]
    area = share_text(label["auc"], label["interval"], brief=True)
    return [*row, area, Share(label["strictly"], count)]
