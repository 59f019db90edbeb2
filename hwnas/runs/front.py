"""The Pareto front of a search, with what each of its scores rests on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hwnas.runs.events import Header
from hwnas.runs.scores import score_text
from hwnas.runs.winner import Finalist, Winner
from hwnas.support.wording import counted
from hwnas.trials.trial import Trial, combined_front, main_costs


@dataclass(repr=False, kw_only=True)
class Point(Trial):
    """A `Trial` on the Pareto front, as `front` returns it.

    Attributes:
        score: The name of what `accuracy` holds: accuracy or likelihood.
        basis: What that score rests on, in words.
        model: Its best fully trained model, or None before `train`.
    """

    score: str
    basis: str
    model: Finalist | None


def front_of(header: Header, trials: Sequence[Trial], winner: Winner | None) -> list[Point]:
    """The front of these trials, best score first."""
    finalists = reversed(winner.finalists) if winner else ()
    models = {one.trial: one for one in finalists if one.set_aside in (None, "over a limit")}
    return [
        Point(
            **vars(trial),
            score=header.chosen.score,
            basis=_basis(header, trial),
            model=models.get(trial.number),
        )
        for trial in combined_front(trials)
    ]


def _basis(header: Header, trial: Trial) -> str:
    network, meaning = trial.architecture, "exp(-loss), " * (header.chosen.score == "likelihood")
    if network and (trial.trained or trial.cached):
        interval = ", with its 95% interval" * bool(trial.interval)
        return f"{meaning}after a short training, on examples that it did not learn from{interval}"
    if network and trial.probed:
        whose = "the pretrained network's features" if network.pretrained else "a tiny network"
        return f"{meaning}from a probe of {whose}, with no training of its own"
    return "as the table or your own function gave it"


def basis_text(front: Sequence[Point]) -> str:
    """What the scores rest on. The points that differ from most are named."""
    groups = defaultdict(list)
    for point in front:
        groups[point.basis].append(str(point.number))
    usual, *others = sorted(groups, key=lambda basis: -len(groups[basis]))
    return " ".join([f"{usual}.", *(f"For trial {', '.join(groups[b])}: {b}." for b in others)])


def front_table(front: Sequence[Point]) -> tuple[list[str], list[list[object]]]:
    """The titles and rows that show a front. Costs stay numbers."""
    first, is_trained = front[0], any(point.model for point in front)
    costs = main_costs(first.costs)
    score = f"{'proxy ' * bool(first.architecture)}{first.score}"
    rows: list[list[object]] = []
    for point in front:
        shown = score_text(point.score, point.accuracy or 0.0, point.interval, brief=True)
        full = (point.model.int8_text, point.model.epochs) if point.model else (None, None)
        values = (point.costs[name] for name in costs)
        rows.append([point.number, shown, *values, *full * is_trained, outline(point)])
    return ["trial", score, *costs, *["int8", "epochs"] * is_trained, "network"], rows


def outline(trial: Trial) -> str:
    """A trial's network in a few words, since its description can fill several lines."""
    if (network := trial.architecture) is None:
        return trial.description
    bits = " and ".join(map(str, sorted({block.bits for block in network.blocks})))
    parts = network.task.input_shape, counted(len(network.blocks), "block"), f"{bits} bits"
    source = (network.pretrained or "scratch").partition("#")[0]  # less its weights' digest
    return ", ".join([*map(str, parts), f"from {source}"])
