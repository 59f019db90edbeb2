"""An anomaly detector's part of the report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from hwnas.runs.scores import share_text
from hwnas.support.sections import COLOURS, GREY, Highlight, Section, Share, short_labels
from hwnas.support.wording import counted, duration, two_digits
from hwnas.tasks.anomaly.alarms import Alarms
from hwnas.tasks.anomaly.assessing import STRICT, Measurements

BINS, LOWEST, MOST_NAMED = 30, 0.1, 6


def sections(found: Measurements, promise: Mapping[str, Any]) -> list[Section]:
    lines = {"threshold": (promise["threshold"], "--")}
    if events := promise.get("events"):
        lines["alarm threshold"] = events["threshold"], ":"
    marks = [value for value, _ in lines.values()]
    overview = Section("How it does on the test examples")
    overview.highlights = _highlights(found, promise)
    labels, scores = np.array(found.timeline).T
    scores, series = scores.clip(LOWEST), np.array([*_series(found)])[labels.astype(int)]
    names = sorted({*series.tolist()}, key=lambda name: (name != "normal", name))
    colours = dict(zip(names, COLOURS[names[0] != "normal" :], strict=False))
    ends = min(scores.min(), *marks) / 1.1, max(scores.max(), *marks) * 1.1
    edges = np.geomspace(*ends, BINS + 1)
    numbers: list[list[Any]] = [["examples", "from", "to", "share"]]
    caption = "Histograms of the anomaly score. An example beyond the threshold is flagged."
    with overview.chart(caption, "anomaly score", "share of examples", numbers, "scores") as axes:
        for name, colour in colours.items():
            shares = np.histogram(scores[series == name], edges)[0] / (series == name).sum()
            axes.stairs(shares, edges, color=colour, label=name)
            numbers += [[name, *row] for row in np.c_[edges[:-1], edges[1:], shares].tolist()]
        for name, (value, style) in lines.items():
            axes.axvline(value, label=name, color=GREY, linestyle=style)
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis, ends)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = "The timeline: each example's score, in the order of file names and then of time."
    with overview.chart(caption, "example", "anomaly score", name="timeline") as axes:
        for name, colour in colours.items():
            places = np.flatnonzero(series == name)
            axes.plot(places, scores[places], ".", color=colour, markersize=3, label=name)
        for name, (value, style) in lines.items():
            axes.axhline(value, label=name, color=GREY, linestyle=style)
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis, ends)
    strictly = f"found at {STRICT:.0%} false alarms"
    overview.header = ["class", "truth", "flagged as anomalous", "AUC (95% interval)", strictly]
    overview.rows = [*map(_row, found.labels)]
    if "played" in found.labels[0]:
        overview.header = [*overview.header, "stretches that raise an alarm"]
        pairs = zip(overview.rows, found.labels, strict=True)
        overview.rows = [[*row, Share(one["raised"], one["played"])] for row, one in pairs]
    alarms = Section("The worst false alarms", "Normal examples, ranked by anomaly score.")
    misses = Section("The worst misses", "Faults, from the lowest anomaly score up.")
    alarms.exhibits, misses.exhibits = found.false_alarms, found.misses
    return [overview, alarms, misses]


def _highlights(found: Measurements, promise: Mapping[str, Any]) -> list[Highlight]:
    normal, alarms = found.totals(False, "examples", "flagged")
    faults, caught = found.totals(True, "examples", "flagged")
    wrongly = f"{alarms:,} of {counted(normal, 'normal example')}"
    if faults:
        text = f"It flags {caught:,} of {counted(faults, 'faulty example')}"
        text += f", and {wrongly}." if normal else "."
        shown = [Highlight("faults found", Share(caught, faults).percent, text)]
    else:
        text = f"There were no faults to test on. It flags {wrongly}."
        shown = [Highlight("faults found", "Not tested", text, "doubtful")]
    if (rules := Alarms.of(promise)) and isinstance(rules, Alarms):
        basis = f"With {rules.confidence:.0%} confidence" if rules.guaranteed else "An estimate"
        text = (
            f"{basis}, from {rules.alarms:,} in {duration(3600 * rules.hours)} of normal running."
        )
        is_met = rules.guaranteed and rules.bound <= rules.per_hour
        title, value = "false alarms an hour", f"At most {two_digits(rules.bound)}"
        shown.append(Highlight(title, value, text, "" if is_met else "doubtful", is_tested=False))
    return shown


def _series(found: Measurements) -> list[str]:
    """What each label is drawn as. Many faults are drawn as one."""
    are_few = sum(label["is_fault"] for label in found.labels) <= MOST_NAMED
    names = short_labels([label["name"].lstrip("_") for label in found.labels], 22)
    faults = (name if are_few else "faults" for name in names)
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
