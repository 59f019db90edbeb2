"""Trains a run's finalists, and picks the winner."""

from collections.abc import Callable, Sequence
from pathlib import Path

from torch import nn

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.data.dataset import Dataset, Split
from hwnas.executors.base import Executor
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import read_versioned
from hwnas.training.full import FORMAT_VERSION, MODEL, SCORES, FullTraining
from hwnas.training.trained import Model, Trained, accuracy, predictions
from hwnas.trials.trial import Candidate, Trial, results

SCORE_KEYS = ("validation_float", "validation_int8", "fine_tuned")


def architecture_of(trial: Trial) -> Architecture:
    architecture = Architecture.parse(trial.description)
    if architecture is None:
        raise HwnasError(
            "This run searched a table or your own knobs, so it has no network to train."
        )
    return architecture


def _work(trial: Trial) -> int:
    """Breaks ties, which a small validation set makes common."""
    return sum(op.macs for op in lower(architecture_of(trial)))


def choose(
    trials: Sequence[Trial],
    top: int,
    picked: Sequence[int] | None,
    fits: Callable[[Architecture], bool],
) -> list[Trial]:
    """The trials that the user picked, or the best few that differ in more than their bits."""
    for number in picked or ():
        require(0 <= number < len(trials), f"This run has trials 0 to {len(trials) - 1}.")
        trial = trials[number]
        require(trial.complete, f"Trial {number} is a partial network.")
        require(trial.status == "evaluated", f"Trial {number} was not evaluated: {trial.status}.")
        require(fits(architecture_of(trial)), f"Trial {number} breaks a limit.")
    if picked:
        return list({architecture_of(trials[n]): trials[n] for n in picked}.values())
    distinct: dict[Architecture, Trial] = {}
    for trial in sorted(results(trials), key=lambda t: (-(t.reward or 0), _work(t))):
        if len(distinct) < top and fits(architecture := architecture_of(trial)):
            distinct.setdefault(architecture.topology, trial)
    require(distinct, "This run has evaluated no complete architecture within the limits.")
    return list(distinct.values())


def train_all(
    trials: Sequence[Trial], training: FullTraining, executor: Executor, say: Callable[[str], None]
) -> list[Finalist]:
    """Best first: by the integer model's reward on validation data, then by least work."""
    folders = {trial.number: training.folder(architecture_of(trial)) for trial in trials}
    waiting = [trial for trial in trials if not (folders[trial.number] / SCORES).exists()]
    for trial in waiting:
        candidate = Candidate({"trial": trial.number}, trial.costs, architecture_of(trial))
        executor.submit(trial.number, candidate)
    for _ in waiting:
        number, outcome = executor.collect()
        ending = f"failed: {outcome.failure}" if outcome.failure else "done"
        say(f"  trial {number}: {ending} ({outcome.seconds:.0f} s)")
    ranked = []
    for trial in trials:
        if (path := folders[trial.number] / SCORES).exists():
            stored = read_versioned(path, FORMAT_VERSION, "hwnas train", *SCORE_KEYS)
            scores = {key: stored[key] for key in SCORE_KEYS}
            assert trial.accuracy is not None and trial.reward is not None
            finalist = Finalist(trial.number, path.parent.name, trial.accuracy, **scores)
            reward = finalist.validation_int8 - (trial.accuracy - trial.reward)
            ranked.append(((-reward, _work(trial)), finalist))
    require(ranked, "Every finalist's training failed.")
    return [finalist for _, finalist in sorted(ranked, key=lambda pair: pair[0])]


def crown(run: Path, finalists: Sequence[Finalist], dataset: Dataset, test: Split) -> Winner:
    """Only now, with every choice made, is the test split scored."""
    best = finalists[0]
    trained = Trained.load(run / FOLDER / best.folder / MODEL)
    test = test.resized(trained.network.graph[0].input_shape)
    in_float, in_integers = (
        accuracy(predictions(logits, test), test, dataset.balanced_metric)
        for logits in (trained.float_logits, trained.integer_logits)
    )
    winner = Winner(
        best.trial, best.folder, dataset.fingerprint(), in_float, in_integers, finalists
    )
    winner.write(run)
    return winner


def load_winner(run: Path) -> tuple[Winner, Trained]:
    """Its record, and its model."""
    winner = Winner.read(run)
    return winner, Trained.load(run / FOLDER / Path(str(winner.folder)).name / MODEL)


def load_model(run_dir: str | Path, quantized: bool = False) -> nn.Module:
    """The winner of `hwnas train`, from NCHW images in the data's own units (0 to 255 for pictures)
    to logits. It has `classes` and `input_shape`. The quantized one computes as the board does."""
    return Model(load_winner(Path(run_dir).expanduser())[1], quantized).eval()
