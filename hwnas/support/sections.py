"""The sections of a report: facts, charts, tables and examples."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from warnings import catch_warnings

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hwnas.support.wording import number

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
GREY = "#8a9199"
Rows = list[list[Any]]
Tone = Literal["", "good", "doubtful", "bad"]
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hwnas",
    "text.parse_math": False,  # a dollar sign in a user's name is a dollar sign
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "legend.fontsize": 8,
}


class Share(float):
    """A cell that is shown as a count, such as "5 of 6", and sorted by its share."""

    text: str

    def __new__(cls, count: int, total: int) -> "Share":
        share = super().__new__(cls, count / total)
        share.text = f"{count:,} of {total:,}"
        return share

    @property
    def percent(self) -> str:
        """In whole points, which are 0% only for none and 100% only for all."""
        return f"{min(max(self, 0.01), 0.99) if 0 < self < 1 else self:.0%}"


class Folded(NamedTuple):
    """A cell that shows its `brief` text, and opens to the `whole`."""

    brief: str
    whole: str


class Highlight(NamedTuple):
    """One of the few figures at the top of a page: its `value` in large type, and a short `text`.

    Attributes:
        meters: Bars, each with its text and the share that is filled.
        is_score: It takes the place of the task's score, as an error in the user's unit does.
        is_tested: It was measured on the test examples, and not where the threshold was set.
    """

    title: str
    value: str
    text: str
    tone: Tone = ""
    meters: Sequence[tuple[str, float]] = ()
    is_score: bool = False
    is_tested: bool = True


class Chart(NamedTuple):
    """A drawn chart. `numbers` has the columns' titles and then its rows, and `name` is for its
    files."""

    caption: str
    svg: Markup
    numbers: Rows
    name: str


@dataclass
class Section:
    """A part of a page.

    Attributes:
        rows: A cell is text, or a number that is shown rounded and sorted exactly.
        exhibits: Examples of the user's data: each one's file `name` and `caption`, and in base 64
            a JPEG `picture` and any WAV `sound`. A copy with no examples leaves them out, so no
            other field may hold an example or a file's name.
        highlights: Figures that the page shows at its top.
        parts: The name, count and colour of each part of one bar.
    """

    title: str
    note: str = ""
    charts: list[Chart] = field(default_factory=list)
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    blocks: Sequence[dict[str, Any]] = ()
    facts: Sequence[tuple[str, str]] = ()
    exhibits: Sequence[Mapping[str, Any]] = ()
    highlights: Sequence[Highlight] = ()
    parts: Sequence[tuple[str, int, str]] = ()

    @contextmanager
    def chart(
        self, caption: str, x: str, y: str, numbers: Rows | None = None, name: str = ""
    ) -> Iterator[Axes]:
        """The axes of a new chart. Its `numbers`, which the caller may fill as it draws, are by
        default the points of its lines."""
        # The browser draws the text, so glyphs that matplotlib's font lacks do not matter.
        with matplotlib.rc_context(_STYLE), catch_warnings(action="ignore", category=UserWarning):
            figure = Figure(figsize=(3.8, 2.9), layout="constrained")
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            yield axes
            if labels := axes.get_legend_handles_labels()[1]:
                columns = max(1, 54 // (max(map(len, labels)) + 8))
                figure.set_figheight(2.7 + 0.2 * -(-len(labels) // columns))
                figure.legend(loc="outside lower center", ncols=columns)
            no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(text := io.StringIO(), format="svg", dpi=200, metadata=no_metadata)
        svg = text.getvalue()
        drawn, name = Markup(svg[svg.index("<svg") :]), name or f"{y} against {x}"
        self.charts.append(Chart(caption, drawn, numbers or _points_of(axes), name))


def _points_of(axes: Axes) -> Rows:
    """The points of each line, but for those such as a target that only cross the axes."""
    rows: Rows = [["line", axes.get_xlabel(), axes.get_ylabel()]]
    for line in axes.lines:
        if line.get_transform() == axes.transData:
            label = "" if (label := str(line.get_label())).startswith("_") else label
            points = np.asarray(line.get_xydata())
            rows += [[label, *point] for point in points[np.isfinite(points).all(1)].tolist()]
    return rows


def short_labels(names: Sequence[str], longest: int = 16) -> list[str]:
    """Labels for a chart. If any name is too long, all are numbered from 1, and the long ones keep
    the part in which they begin to differ from the most similar name."""
    if all(len(name) <= longest for name in names):
        return [*names]
    ordered, labels = sorted(names), []
    for place, name in enumerate(names, 1):
        if len(name) > longest:
            at = ordered.index(name)
            near = ordered[max(at - 1, 0) : at] + ordered[at + 1 : at + 2]
            shared = max((_shared_start(name, other) for other in near), default=0)
            start = min(shared - longest // 3, len(name) - longest + 1) * (shared > longest - 4)
            name = "…" * bool(start) + name[start:]
            name = name if len(name) <= longest else f"{name[: longest - 1]}…"
        labels.append(f"{place}. {name}")
    return labels


def _shared_start(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))


def shown(cell: object) -> str:
    if isinstance(cell, Folded):
        return cell.whole
    if isinstance(cell, Share):
        return cell.text
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int | float):
        return number(cell)
    return "" if cell is None else str(cell)
