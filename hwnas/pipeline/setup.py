"""From settings to the problem that a search solves, and what evaluates its candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from hwnas.config.settings import Settings
from hwnas.data.base import DataReader
from hwnas.data.foreign import as_reader
from hwnas.data.splitting.folds import folds
from hwnas.data.splitting.remembered import EXAMPLES, Remembered
from hwnas.events import notify
from hwnas.networks.source import Source
from hwnas.pipeline.preparing import Preparation
from hwnas.pipeline.real_time import STREAM_ADVICE, for_stream, in_real_time
from hwnas.pipeline.sources import EarlierModel, beside_scratch, loaded_sources, own_sources, probed
from hwnas.proposers.problem import NothingFitsError, Problem
from hwnas.runs.events import Chosen
from hwnas.runs.folder import EARLIER, JOURNAL
from hwnas.runs.upgrades import legacy
from hwnas.spaces.base import NetworkSpace
from hwnas.spaces.transfer import Transfer
from hwnas.support.errors import HwnasError
from hwnas.targets.streams import STREAM_COST
from hwnas.training.cache import Cache
from hwnas.training.cross_validation import CrossValidation
from hwnas.training.proxy import ProxyEvaluator
from hwnas.trials.evaluator import Evaluator

CHECKPOINTS = "rung-checkpoints"
E = TypeVar("E", bound=Evaluator, covariant=True)


class Setup(NamedTuple, Generic[E]):
    """What a search runs on. `training` has the parts that decide its results, and `data` is a
    digest of the examples."""

    problem: Problem
    evaluator: E
    training: Mapping[str, object]
    data: str
    chosen: Chosen


def search_setup(settings: Settings, folder: Path | None = None) -> Setup[Evaluator]:
    """Sets up a search of a table or of networks. Only one with a `folder` has rungs."""
    space, objective = settings.space, settings.objective
    if lookup := space.lookup(folder is not None and settings.stopper.stops):
        return Setup(Problem(space, objective, settings.limits), lookup, {}, "", Chosen())
    if not isinstance(space, NetworkSpace):
        raise HwnasError(
            f"hwnas cannot train members of {type(space).__name__}. Search it with hwnas.Search "
            "and your own training function."
        )
    settings.target  # noqa: B018  (a bad one is refused before the data is read)
    data = read_data(settings, folder)
    settings.settle_task(settings.task_for(data.dataset))
    earlier = EarlierModel.kept_in(folder)
    sources = loaded_sources(settings.pretrained, data.dataset, earlier)
    preparation = Preparation(settings, data, chosen_so_far(settings), sources + own_sources(space))
    for note in data.dataset.notes:
        notify(note)
    problem = network_problem(settings, space, data, sources, earlier.path if earlier else None)
    setup = with_proxy(settings, problem, preparation, folder)
    for note in setup.evaluator.notes:
        notify(note)
    return setup


def read_data(settings: Settings, folder: Path | None) -> DataReader:
    """Reads a run's data. If it was built from another run, that one's splits are kept."""
    earlier = None
    if folder and (folder / JOURNAL).exists() and (folder / EARLIER / EXAMPLES).exists():
        earlier = Remembered.read(folder / EARLIER / EXAMPLES)
    return as_reader(settings.data, settings.begun, earlier, settings.labelling)


def chosen_so_far(settings: Settings) -> Chosen:
    chosen = settings.begun.chosen if settings.begun else Chosen()
    return replace(chosen, hold_out=settings.proxy.hold_out)


def network_problem(
    settings: Settings,
    space: NetworkSpace,
    data: DataReader,
    sources: Sequence[Source],
    earlier: Path | None,
) -> Problem:
    """The problem of searching the space on this data, beside the cuts of any `sources`.
    `earlier` is the model that `--from` names."""
    task, objective = settings.task.shape(data.dataset), settings.objective
    if first := next(iter(front_ends := data.dataset.kind.front_ends), None):
        task = replace(task, input_shape=data.dataset.kind.search_shape(task.input_shape))
        space = space.for_front_ends(task, front_ends)
    else:
        task = replace(task, is_values=data.dataset.kind.name == "values")
        space, frame = space.for_task(task, data.dataset.resizable), settings.target.camera_frame
        if frame and not legacy(settings.begun).may_differ:  # or its trials might leave the space
            space = space.for_frame(frame)
        space = Transfer(space, sources, task, frame) if sources else space
    target, limits = in_real_time(settings.target, data.dataset.kind, settings.begun)
    if settings.task.has_classes:  # only a classifier is known to lose little by it
        space = for_stream(space, target, earlier)
    try:
        return Problem(space, objective, limits.tightened(settings.limits), target, task, first)
    except NothingFitsError as error:
        if STREAM_COST in error.broken.keys() & limits.keys():
            raise NothingFitsError(error.cause, STREAM_ADVICE) from None
        # Photos that were stored as floats are never resized, which is the likelier cause.
        if advice := [finding.text for finding in data.findings if finding.kind == "values"]:
            raise NothingFitsError(error.cause, f"{advice[0]} If not, loosen that limit.") from None
        raise


def with_proxy(
    settings: Settings,
    problem: Problem,
    preparation: Preparation,
    folder: Path | None,
    has_time_to_probe: Callable[[], bool] = lambda: True,
) -> Setup[ProxyEvaluator]:
    """Sets up the probes and the short trainings. With no cache, the checkpoints of those go to
    the run's folder."""
    proxy, checkpoints, probes = settings.proxy, None, chosen_so_far(settings).probes
    space, task, searched = problem.space, settings.task, preparation.searched
    is_due = isinstance(space, Transfer) and task.has_probe and not probes
    scores = probed(problem, task, searched, proxy.seed, has_time_to_probe) if is_due else {}
    ready = preparation.for_search()
    if scores:  # only now is the augmentation settled
        probes = beside_scratch(scores, ready.recipe, searched, proxy.seed)
    if isinstance(space, Transfer):
        space.probes = probes
    if folder and settings.stopper.stops:
        own = Cache(folder / CHECKPOINTS, settings.cache_max_mb, lazy=True)
        checkpoints = preparation.cache or own
    how = proxy, ready.recipe, preparation.cache, checkpoints
    parts = folds(ready.dataset, proxy.min_scored, proxy.seed)
    evaluator = CrossValidation(parts, *how) if parts else ProxyEvaluator(ready.dataset, *how)
    chosen = replace(ready.chosen, score=evaluator.score, probes=probes)
    return Setup(problem, evaluator, {**ready.parts, "proxy": proxy}, evaluator.data_digest, chosen)
