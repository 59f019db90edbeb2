"""The part of a comparison that sets the runs' trained models side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.ticker import PercentFormatter

from hwnas.reports.fitting import Footprint
from hwnas.reports.page import Step, Verdict
from hwnas.reports.words import cost_amount, cost_name, cost_title, value_and_interval
from hwnas.runs.scores import Score, share_text
from hwnas.runs.winner import Winner
from hwnas.support.sections import COLOURS, Highlight, Rows, Section, short_labels
from hwnas.support.wording import counted

RISK, MOST_DRAWN = 0.05, len(COLOURS)
COSTS = "ram_kb", "flash_kb", "latency_ms", "macs_count"
COLUMNS = "metric", "test_score", "test_low", "test_high", "test_examples", "board", *COSTS


@dataclass(frozen=True)
class Model:
    """A run's winner, under the run's name."""

    name: str
    winner: Winner
    metric: str
    board: str | None
    footprints: Sequence[Footprint] = ()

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
        gain: The first's score on them, less the second's.
        wins: The examples on which the first does better. On `losses` it does worse.
        chance: The p-value of that gain, by `groups`.
        relabelled: How many more they share, whose labels or values differ between the two.
    """

    first: str
    second: str
    examples: int | None
    groups: int = 0
    gain: float = 0.0
    wins: int = 0
    losses: int = 0
    chance: float = 1.0
    relabelled: int = 0

    def is_real(self, pairs: int) -> bool:
        """The risk of a false verdict is shared among so many `pairs`."""
        return self.chance * pairs < RISK

    def text(self, pairs: int) -> str:
        left_out = f" It leaves out {self.relabelled:,} whose truth differs between the two runs."
        return self._finding(pairs) + left_out * bool(self.relabelled)

    def _finding(self, pairs: int) -> str:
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
        verdict = "is more than chance" if self.is_real(pairs) else "could be chance"
        chance = "p < 0.001" if self.chance < 0.001 else f"p = {self.chance:.2g}"
        return (
            f"{ahead} leads {behind} by {100 * abs(self.gain):.1f} points on {shared}: it does "
            f"better on {wins:,} and worse on {losses:,}. That {verdict} ({chance})."
        )


def verdicts(differences: Sequence[Difference]) -> list[str]:
    pairs = len(_compared(differences))
    return [one.text(pairs) for one in differences]


def models_verdict(models: Sequence[Model], differences: Sequence[Difference]) -> Verdict:
    """Says which model scores highest, and whether its leads are more than chance."""
    check = Step("Score the models on the same new data:", "hwnas evaluate RUN DATA")
    steps = [check, Step("See one of them in full:", "hwnas report RUN")]
    best, pairs = max(models, key=lambda one: one.score.accuracy), _compared(differences)
    own = [one for one in pairs if best.name in (one.first, one.second)]
    if len(models) > 1 and not own:
        headline = (
            f"The scores of these {len(models):,} models cannot be ranked, since the highest "
            "shares no metric or no test examples with another."
        )
        return Verdict(headline, _cheapest(models), steps)
    decided = [one for one in own if one.is_real(len(pairs))]
    real = sum((one.gain > 0) == (one.first == best.name) for one in decided)
    ties = sum(one.score.accuracy == best.score.accuracy for one in models) - 1
    headline = f"{best.name} has the highest test {best.metric}, {best.score}"
    headline += f", level with {counted(ties, 'other')}." if ties else "."
    if len(models) == 1:
        headline = f"Only {best.name} has a trained model. Its test {best.metric} is {best.score}."
    elif len(decided) > real:
        lost = next(one for one in decided if (one.gain > 0) != (one.first == best.name))
        headline += f" But {lost.text(len(pairs))}"
    elif len(own) == 1:
        rival = own[0].second if own[0].first == best.name else own[0].first
        headline += f" Against {rival}, that {'is more than' if real else 'could be'} chance."
    else:
        headline += f" It beats {real or 'none'} of {len(own)} others by more than chance."
    if apart := len(models) - 1 - len(own):
        headline += f" It was not compared with {counted(apart, 'model')}."
    value, interval = value_and_interval(str(best.score))
    top = Highlight(f"highest {best.metric}", value, f"From {best.name}. {interval}")
    return Verdict(headline, [top, *_cheapest(models)], steps)


def _compared(differences: Sequence[Difference]) -> list[Difference]:
    return [one for one in differences if one.examples]


def _cheapest(models: Sequence[Model]) -> list[Highlight]:
    found, rows = [], {model.name: model.values() for model in models}
    for cost in COSTS[:3] if len(models) > 1 else ():
        values = {name: row[cost] for name, row in rows.items() if row[cost] is not None}
        if len(values) == len(models):
            least, most = min(values.values()), max(values.values())
            name = next(name for name, value in values.items() if value == least)
            text = (
                f"From {name}. The most is {cost_amount(cost, most)}."
                if most > least
                else "The same for all."
            )
            title = f"least {'predicted ' * (cost == 'latency_ms')}{cost_name(cost)}"
            found.append(Highlight(title, cost_amount(cost, least), text))
    return found


def models_section(models: Sequence[Model], differences: Sequence[Difference]) -> Section:
    section = Section(
        "The trained models",
        "Each run's winner in int8, on its own test split, with the 95% interval. The costs are "
        "predictions for its board. Two models are compared on the test examples that they share, "
        f"by a paired permutation test over groups, at a risk of {RISK:.0%} for all pairs.",
        facts=[("Difference", text) for text in verdicts(differences)],
    )
    rows = [model.values() for model in models]
    costs = [name for name in COSTS if any(row[name] is not None for row in rows)]
    titles = ["fits with", "does not fit with"] * any(model.footprints for model in models)
    section.header = ["run", "metric", "test score", "test examples", "board", *titles]
    section.header = [*section.header, *map(cost_title, costs)]
    section.rows = [
        [
            *(
                model.name,
                model.metric,
                share_text(model.score.accuracy, model.score.interval, True),
            ),
            *(row["test_examples"], row["board"], *_runtimes(model)[: len(titles)]),
            *(row[name] for name in costs),
        ]
        for model, row in zip(models, rows, strict=True)
    ]
    if len(models) > 1 and len({model.metric for model in models}) == 1:
        for cost in [name for name in costs if all(row[name] is not None for row in rows)][:3]:
            _draw(section, models, cost)
    return section


def _runtimes(model: Model) -> list[str]:
    """Those that it fits with, and the others. The costs beside them are of the first of all."""
    return [
        ", ".join(one.title for one in model.footprints if bool(one.broken) == is_broken)
        for is_broken in (False, True)
    ]


def _draw(section: Section, models: Sequence[Model], cost: str) -> None:
    metric, numbers = models[0].metric, Rows([["run", cost, "test score", "low", "high"]])
    caption = f"Test {metric} against {cost_name(cost)}, with 95% intervals."
    labels = short_labels([model.name for model in models], 30)
    with section.chart(caption, cost_title(cost), metric, numbers) as axes:
        for place, model in enumerate(models):
            x, y = model.values()[cost], model.score.accuracy
            low, high = model.score.interval or (y, y)
            numbers.append([model.name, x, y, low, high])
            colour, label = COLOURS[place % MOST_DRAWN], labels[place] * (len(models) <= MOST_DRAWN)
            axes.plot([x, x], [low, high], color=colour, linewidth=1)
            axes.plot(x, y, "o", color=colour, label=label)
        axes.set_xlim(0, 1.1 * max(model.values()[cost] for model in models) or 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
