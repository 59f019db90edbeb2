"""Whether a model fits its board under each runtime, and how fast it should run there."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hwnas.reports.words import RUNTIMES, cost_amount, cost_name
from hwnas.runs.threshold import Pace
from hwnas.support.sections import Highlight, Section
from hwnas.support.wording import as_title, number, time_ends
from hwnas.trials.trial import Costs

MEMORIES = "ram_kb", "flash_kb"
SHOWN = *MEMORIES, "latency_ms", "stream_percent"


class Footprint(NamedTuple):
    """A model's predicted costs under one runtime, and the limits that hold there."""

    runtime: str
    costs: Costs
    limits: Costs

    @property
    def title(self) -> str:
        is_untimed = self.runtime == "c" and "latency_ms" not in self.costs
        return RUNTIMES.get(self.runtime, self.runtime) + " (in memory, not timed)" * is_untimed

    @property
    def broken(self) -> list[str]:
        """The names of the costs that are over their limits."""
        names = dict.fromkeys(name for name in (*SHOWN, *self.limits) if name in self.limits)
        return [name for name in names if not self.costs.get(name, 0) <= self.limits[name]]

    def use(self, cost: str) -> str | None:
        """Such as `64.9 of 72 KiB`."""
        if cost not in self.costs:
            return None
        return cost_amount(cost, self.costs[cost], self.limits.get(cost))

    @property
    def excess(self) -> str:
        """Says by how much it breaks its first limit, and names any others."""
        first, *others = self.broken
        needed, limit = (cost_amount(first, one[first]) for one in (self.costs, self.limits))
        more = f" It is also over on {' and '.join(map(cost_name, others))}." * bool(others)
        return f"Its {cost_name(first)} is {needed}, where {limit} is allowed.{more}"


def fit_sentence(footprints: Sequence[Footprint], board: str | None) -> str:
    """Names each runtime under which the model fits, and each under which it does not."""
    if not footprints or not footprints[0].limits:
        return ""
    place = (
        f"the {board}{' board' * (' ' in board or board == 'custom')}" if board else "its limits"
    )
    fitting, others = (
        [one.title for one in footprints if bool(one.broken) == is_broken]
        for is_broken in (False, True)
    )
    if not fitting:
        return f"It does not fit {place} with {' or with '.join(others)}."
    but = f", but not with {' or '.join(others)}" * bool(others)
    return f"It fits {place} with {' and with '.join(fitting)}{but}."


def fit_highlight(footprints: Sequence[Footprint]) -> Highlight:
    own, *others = footprints
    title, limited = f"with {own.title}", [cost for cost in MEMORIES if own.limits.get(cost)]
    texts = [f"{as_title(cost_name(c))} {own.use(c)}." for c in MEMORIES if c in own.costs]
    texts = [] if limited else texts
    texts += [own.excess] if own.broken else []
    for one in others:
        texts.append(
            f"{as_title(one.title)} does not fit. {one.excess}"
            if one.broken
            else f"{as_title(one.title)} fits{' too' * (not own.broken)}."
        )
    if not own.limits:
        return Highlight(title, "No limit", " ".join(texts))
    return Highlight(
        title,
        "Does not fit" if own.broken else "Fits",
        " ".join(texts),
        tone="bad" if own.broken else "good",
        meters=[
            (f"{as_title(cost_name(cost))} {own.use(cost)}", own.costs[cost] / own.limits[cost])
            for cost in limited
            if cost in own.costs
        ],
    )


def speed_highlight(
    own: Footprint, time_range: Sequence[float] | None, pace: Pace | None
) -> Highlight:
    ms, limit = own.costs["latency_ms"], own.limits.get("latency_ms")
    value = f"{number(float(f'{ms:.3g}'))} ms"
    if pace:  # a stream has far less time than the limit on one inference
        is_slow = pace.is_slow or pace.core_percent > pace.allowed_percent
        return Highlight(
            "predicted CPU load",
            f"{max(1, pace.core_percent):.0f}%",
            f"Not measured on a board. It decides every {pace.period_ms:,.0f} ms, and a whole "
            f"window takes {value}." + " It cannot keep up." * (pace.core_percent > 100),
            tone="bad" if pace.core_percent > 100 else "doubtful" if is_slow else "",
        )
    text = "For one inference, and not measured on a board."
    text += f" The likely range is {time_ends(ms, time_range)} ms." if time_range else ""
    text += f" The limit is {number(limit)} ms." if limit else ""
    return Highlight("predicted time", value, text, "bad" if "latency_ms" in own.broken else "")


def fit_section(
    footprints: Sequence[Footprint], card: Mapping[str, Any], is_calibrated: bool
) -> Section:
    """A row for each runtime. The `card` of an export says how each was verified."""
    timed = "a cost model" + ", which for the first row is fitted to your timings" * is_calibrated
    section = Section(
        "On the board",
        "Each limit is what the board leaves for a model after its SDK and the application, or "
        "your own if that is lower. TFLite Micro's code takes some of the flash. Times are "
        f"predicted by {timed}. The first row is the runtime that the model was chosen for.",
    )
    names = [*SHOWN, *(name for one in footprints for name in one.limits)]
    costs = [name for name in dict.fromkeys(names) if any(name in f.costs for f in footprints)]
    section.header = ["runtime", "fits", *map(cost_name, costs), *["verified"] * bool(card)]
    section.rows = [
        [
            as_title(one.title.removeprefix("the ")),
            f"no: {', '.join(map(cost_name, one.broken))}" if one.broken else "yes",
            *map(one.use, costs),
            *([_verified(one.runtime, card)] if card else []),
        ]
        for one in footprints
    ]
    return section


def _verified(runtime: str, card: Mapping[str, Any]) -> str:
    same = "It gives the int8 model's exact outputs"
    if runtime != "c":
        return f"{same} on a PC." if card.get("agreement") else "No. That needs the extra tflm."
    library = card.get("c") or {}
    places = ["on a PC"] * bool(library.get("verified"))
    if count := library.get("instructions"):
        places.append(f"in an emulator, which counts {count:,} instructions")
    return f"{same} {' and '.join(places)}." if places else "No. It was not compiled."
