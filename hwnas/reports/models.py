"""The part of a comparison that sets the runs' trained models side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.ticker import PercentFormatter

from hwnas.runs.scores import Score, share_text
from hwnas.runs.winner import Winner
from hwnas.support.sections import COLOURS, Rows, Section
from hwnas.support.wording import counted

RISK, MOST_DRAWN = 0.05, len(COLOURS)
COSTS = {
    "ram_kb": "RAM, KiB",
    "flash_kb": "flash, KiB",
    "latency_ms": "latency, ms",
    "macs_count": "MACs",
}
COLUMNS = "metric", "test_score", "test_low", "test_high", "test_examples", "board", *COSTS


@dataclass(frozen=True)
class Model:
    """A run's winner, under the run's name."""

    name: str
    winner: Winner
    metric: str
    board: str | None

    @property
    def score(self) -> Score:
        return self.winner.test_score

    def values(self) -> dict[str, Any]:
        """Its values under `COLUMNS`."""
        score, costs = self.score, self.winner.finalists[0].costs
        own = self.metric, score.accuracy, *(score.interval or (None, None)), score.images or None
        return dict(zip(COLUMNS, (*own, self.board, *map(costs.get, COSTS)), strict=True))


@dataclass(frozen=True)
class Difference:
    """Two models on the test `examples` that they share. That is None where it is not known.

    Attributes:
        gain: The first's mean credit, less the second's.
        wins: The examples on which the first does better. On `losses` it does worse.
        chance: The p-value of that gain, by `groups`.
    """

    first: str
    second: str
    examples: int | None
    groups: int = 0
    gain: float = 0.0
    wins: int = 0
    losses: int = 0
    chance: float = 1.0

    def text(self, pairs: int) -> str:
        """The risk of a false verdict is shared among so many `pairs`."""
        both, remedy = (
            f"{self.first} and {self.second}",
            "Run hwnas evaluate on the same data for both.",
        )
        if self.examples is None:
            return (
                f"{both}: one keeps no record of its test examples, and its data is gone. {remedy}"
            )
        if not self.examples:
            return f"{both} share no test examples, so their scores do not compare. {remedy}"
        groups = f" in {counted(self.groups, 'group')}" * (self.groups < self.examples)
        shared = f"{counted(self.examples, 'shared test example')}{groups}"
        if not self.wins + self.losses:
            return f"{both} do the same on each of {shared}."
        names, counts = [self.first, self.second], [self.wins, self.losses]
        (ahead, behind), (wins, losses) = (
            one[:: 1 if self.gain >= 0 else -1] for one in (names, counts)
        )
        verdict = "is more than chance" if self.chance * pairs < RISK else "could be chance"
        chance = "p < 0.001" if self.chance < 0.001 else f"p = {self.chance:.2g}"
        return (
            f"{ahead} leads {behind} by {100 * abs(self.gain):.1f} points on {shared}: it does "
            f"better on {wins:,} and worse on {losses:,}. That {verdict} ({chance})."
        )


def verdicts(differences: Sequence[Difference]) -> list[str]:
    pairs = sum(bool(one.examples) for one in differences)
    return [one.text(pairs) for one in differences]


def models_section(models: Sequence[Model], differences: Sequence[Difference]) -> Section:
    section = Section(
        "The trained models",
        "Each run's winner in int8, on its own test split, with the 95% interval. The costs are "
        "predictions for its board. A difference is that of the mean credit for an example, and is "
        f"tested by flipping the signs of whole groups, at a risk of {RISK:.0%} for all pairs.",
        facts=[("Difference", text) for text in verdicts(differences)],
    )
    rows = [model.values() for model in models]
    costs = [name for name in COSTS if any(row[name] is not None for row in rows)]
    titles = [COSTS[name] for name in costs]
    section.header = ["run", "metric", "test score", "test examples", "board", *titles]
    section.rows = [
        [
            *(
                model.name,
                model.metric,
                share_text(model.score.accuracy, model.score.interval, True),
            ),
            *(row[name] for name in ("test_examples", "board", *costs)),
        ]
        for model, row in zip(models, rows, strict=True)
    ]
    if len(models) > 1 and len({model.metric for model in models}) == 1:
        for cost in [name for name in costs if all(row[name] is not None for row in rows)][:3]:
            _draw(section, models, cost)
    return section


def _draw(section: Section, models: Sequence[Model], cost: str) -> None:
    metric, numbers = models[0].metric, Rows([["run", cost, "test score", "low", "high"]])
    with section.chart(f"Test {metric} against {cost}.", COSTS[cost], metric, numbers) as axes:
        for place, model in enumerate(models):
            x, y = model.values()[cost], model.score.accuracy
            low, high = model.score.interval or (y, y)
            numbers.append([model.name, x, y, low, high])
            colour, label = COLOURS[place % MOST_DRAWN], model.name * (len(models) <= MOST_DRAWN)
            axes.plot([x, x], [low, high], color=colour, linewidth=1)
            axes.plot(x, y, "o", color=colour, label=label)
        axes.set_xlim(0, 1.1 * max(model.values()[cost] for model in models) or 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
