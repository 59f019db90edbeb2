"""The trained networks that a run's candidates may start from, and their probes."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hwnas.architecture import Architecture
from hwnas.config.settings import Settings
from hwnas.data.dataset import Dataset
from hwnas.events import notify
from hwnas.networks.network import Network
from hwnas.networks.pretrained import Pretrained
from hwnas.networks.source import Credit, Source
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import EARLIER, ORIGIN
from hwnas.spaces import Space
from hwnas.spaces.transfer import SCRATCH, Cut, Transfer
from hwnas.support.errors import require
from hwnas.tasks import Classify, Task
from hwnas.training import tiny
from hwnas.training.inheritance import SAMPLE, inherit
from hwnas.training.probes import Prober
from hwnas.training.recipe import Recipe
from hwnas.training.teacher_targets import can_be_taught
from hwnas.training.trained import MODEL, TrainedModel
from hwnas.training.trainers import isolated
from hwnas.trials.trial import Trial


class EarlierModel(NamedTuple):
    """The model of the run that `--from` names, and the credit of the weights that it came from."""

    path: Path
    credit: Credit | None

    @classmethod
    def kept_in(cls, run: Path | None) -> "EarlierModel | None":
        if not (run and (run / EARLIER / ORIGIN).exists()):
            return None
        credit = json.loads((run / EARLIER / ORIGIN).read_bytes()).get("pretrained")
        return cls(run / EARLIER / MODEL, credit)

    def as_source(self, dataset: Dataset) -> Source:
        model = TrainedModel.load(self.path)
        with isolated(0, threads=1):
            network = Network(model.architecture)
            few = replace(dataset, train=dataset.train.divide(SAMPLE, 0, "earlier")[0])
            # A source has no head, so no output is inherited.
            few = replace(few, validation=few.train, unlabelled=None, class_names=())
            inherit(network, model, few.resized(model.input_shape), Classify())
        source = Source(EARLIER, network, self.credit, self.path.read_bytes())
        source.resolution = max(model.input_shape[:2])
        return source


def loaded_sources(
    names: tuple[str, ...] | None, dataset: Dataset, earlier: EarlierModel | None
) -> list[Source]:
    """The networks of these names, after any earlier model. With None there are none."""
    if names is None:
        return []
    require(
        can_be_taught(dataset),
        "Pretrained networks read grey or colour pictures, and this data is neither. Leave out "
        "pretrained.",
    )
    named = [*map(Pretrained, names)]
    return [earlier.as_source(dataset), *named] if earlier else [*named]


def own_sources(space: Space) -> list[Source]:
    """Those that a user's own space lists."""
    return [source for source in getattr(space, "sources", ()) if isinstance(source, Source)]


def run_sources(
    settings: Settings, run: Path, trials: Sequence[Trial], dataset: Dataset
) -> list[Source]:
    """Those that a finished run's trials start from."""
    if not any(trial.architecture and trial.architecture.pretrained for trial in trials):
        return []
    named = loaded_sources(settings.pretrained, dataset, EarlierModel.kept_in(run))
    return named or own_sources(settings.space)


def probed(
    problem: Problem, task: Task, dataset: Dataset, seed: int, has_time: Callable[[], bool]
) -> Mapping[str, float]:
    """The merit of a probe on each cut that fits, by its text. Each source is probed at one
    resolution, and then at more while it `has_time`, the best first."""
    space, passes = problem.space, defaultdict[tuple[str, int], dict[Cut, Architecture]](dict)
    assert isinstance(space, Transfer)
    for leaf in space.fitting(problem.is_feasible):
        cut = Cut.of(leaf)
        passes[cut[:2]][cut] = problem.architecture({**leaf, "kept": 1.0})
    prober, scores, best = Prober(task, dataset, seed), dict[str, float](), dict[str, float]()
    sources = {source.name: source for source in own_sources(space)}

    def urgency(key: tuple[str, int]) -> tuple[float, float]:
        usual = sources[key[0]].resolution or space.usual_resolution
        return -best.get(key[0], math.inf), abs(math.log(key[1] / usual))

    while passes and ((key := min(passes, key=urgency))[0] not in best or has_time()):
        cuts, networks = zip(*sorted(passes.pop(key).items()), strict=True)
        found = prober.merits(sources[key[0]], networks)
        scores |= zip(map(str, cuts), found, strict=True)
        best.setdefault(key[0], max(found))
    if not scores:
        notify("No cut of a pretrained network fits the limits.")
    return scores


def beside_scratch(
    scores: Mapping[str, float], recipe: Recipe, dataset: Dataset, seed: int
) -> Mapping[str, float]:
    """The probes' `scores`, and that of a tiny network, which stands for those from scratch."""
    task = recipe.task
    from_scratch = tiny.merit(task, dataset, recipe.augmentation.shift, seed)
    name = "likelihood" if task.has_classes else task.metric
    notify(
        f"Linear probes scored {len(scores):,} cuts of pretrained networks. The best "
        f"probe's {name} is {max(scores.values()):.2f}, and a tiny network from scratch has "
        f"{from_scratch:.2f}."
    )
    return {**scores, SCRATCH: from_scratch}
