"""From a config to the problem that a search solves, and what evaluates its candidates."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from lightning import LightningDataModule

import hwnas.data
from hwnas.architecture import TaskShape
from hwnas.config.resolved import Config
from hwnas.data.base import DataReader
from hwnas.data.foreign import Decoded, as_reader
from hwnas.data.readers import reader_for
from hwnas.data.remembered import Remembered
from hwnas.pipeline.preparing import Preparation
from hwnas.pipeline.real_time import STREAM_ADVICE, in_real_time
from hwnas.proposers.problem import NothingFitsError, Problem
from hwnas.runs.events import Chosen, Header
from hwnas.spaces.base import NetworkSpace, Space
from hwnas.support.errors import HwnasError, require
from hwnas.targets import Target
from hwnas.targets.streams import STREAM_COST
from hwnas.training.cache import Cache
from hwnas.training.proxy import ProxyEvaluator
from hwnas.trials.evaluator import Evaluator

DATA_FIRST = "This command takes the data as its first argument. --data can only name its reader."
E = TypeVar("E", bound=Evaluator, covariant=True)


class Setup(NamedTuple, Generic[E]):
    """`training` has the parts that decide the results, and `data` is a digest of the examples."""

    problem: Problem
    evaluator: E
    training: Mapping[str, object]
    data: str
    chosen: Chosen


def build_problem(
    config: Config,
    say: Callable[[str], None],
    begun: Header | None = None,
    rungs: Path | None = None,
    earlier: Remembered | None = None,
    space: Space | None = None,
) -> Setup[Evaluator]:
    """With `rungs` its evaluator can pause, and keeps its checkpoints in that folder unless there
    is a cache. `space` is the config's, where the caller has made it."""
    values, objective = config.values, config.build("objective")
    space = config.build("space") if space is None else space
    if lookup := space.lookup(rungs is not None):
        return Setup(Problem(space, objective, values.limits), lookup, {}, "", Chosen())
    if not isinstance(space, NetworkSpace):
        raise HwnasError(
            f"hwnas cannot train members of {type(space).__name__}. Search it with hwnas.Search "
            "and your own training function."
        )
    target, chosen = config.build("target"), chosen_so_far(config, begun)
    data = as_reader(config.build("data"), begun, earlier)
    preparation = Preparation(config, data, chosen, say)
    for note in data.dataset.notes:
        say(note)
    setup = with_proxy(config, network_problem(config, space, target, data), preparation, rungs)
    for note in setup.evaluator.notes:
        say(note)
    return setup


def trains_networks(space: Space) -> bool:
    return space.builds_networks and space.known_scores() is None


def reads_a_path(name: object) -> bool:
    """Whether it names a reader of files, such as `ImageFolder`."""
    is_ours = name in hwnas.data.__all__
    return is_ours and "path" in inspect.signature(getattr(hwnas.data, str(name))).parameters


def data_keys(
    data: str | PathLike[str] | LightningDataModule, reader: object = None
) -> list[tuple[str, Any]]:
    """The keys of `fit` that read it, with the `reader` that its files call for or a named one."""
    is_built_in = data in hwnas.data.__all__ and not reads_a_path(data)
    if isinstance(data, LightningDataModule) or (is_built_in and not Path(data).exists()):
        require(reader is None, DATA_FIRST)
        return [("data", data)]
    path = Path(data).expanduser()
    require(fspath(data) and path.exists(), f"There is no file or folder '{fspath(data)}'.")
    require(reader is None or reads_a_path(reader), DATA_FIRST)
    return [("data", reader or reader_for(path)), ("data.path", str(path.absolute()))]


def chosen_so_far(config: Config, begun: Header | None) -> Chosen:
    return replace(begun.chosen if begun else Chosen(), hold_out=config.build("proxy").hold_out)


def network_problem(
    config: Config, space: NetworkSpace, target: Target, data: DataReader | Decoded
) -> Problem:
    task, objective = data.dataset.task, config.build("objective")
    if first := next(iter(front_ends := data.dataset.kind.front_ends), None):
        task = TaskShape(first.plane if first.bands else first.row, task.classes)
        space = space.for_front_ends(task, front_ends)
    else:
        space = space.for_task(task, data.dataset.resizable)
    target, limits = in_real_time(target, front_ends, config.begun)
    try:
        return Problem(
            space, objective, limits.tightened(config.values.limits), target, task, first
        )
    except NothingFitsError as error:
        if STREAM_COST in error.broken.keys() & limits.keys():
            raise NothingFitsError(error.cause, STREAM_ADVICE) from None
        # Photos that were stored as floats are never resized, which is the likelier cause.
        if advice := [finding.text for finding in data.findings if finding.kind == "values"]:
            raise NothingFitsError(error.cause, f"{advice[0]} If not, loosen that limit.") from None
        raise


def with_proxy(
    config: Config, problem: Problem, preparation: Preparation, rungs: Path | None
) -> Setup[ProxyEvaluator]:
    ready, proxy, checkpoints = preparation.for_search(), config.build("proxy"), None
    if rungs:
        checkpoints = preparation.cache or Cache(rungs, config.values.cache_max_mb, lazy=True)
    evaluator = ProxyEvaluator(ready.dataset, proxy, ready.recipe, preparation.cache, checkpoints)
    chosen, parts = replace(ready.chosen, score=evaluator.score), {**ready.parts, "proxy": proxy}
    return Setup(problem, evaluator, parts, evaluator.data_digest, chosen)
