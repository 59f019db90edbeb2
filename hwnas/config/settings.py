"""All that the stages know of a config: typed, frozen values, and parts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

from lightning import LightningDataModule

from hwnas.config import OF_THE_CALL, part_of
from hwnas.config.effects import refuse
from hwnas.config.resolved import Config
from hwnas.conformal import Filter
from hwnas.data.dataset import Dataset
from hwnas.executors import Executor
from hwnas.networks.pretrained import source_names
from hwnas.objectives import Objective
from hwnas.proposers import Proposer
from hwnas.runs.events import Header
from hwnas.runs.upgrades import legacy
from hwnas.search.budget import Budget, seconds_in
from hwnas.search.gate import Gate
from hwnas.spaces import Space
from hwnas.stoppers import Stopper
from hwnas.targets import Target
from hwnas.tasks import BUILT_IN, Task
from hwnas.tracking import Wandb
from hwnas.training import FullTraining, Proxy, Sure
from hwnas.training.full import Pinned
from hwnas.training.recipe import Recipe
from hwnas.trials.trial import Costs

T = TypeVar("T")


class _Part(Generic[T]):
    """A part that is made on first use, so that a table's search loads no data, and an export
    needs no object that only the search did."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = name

    def __get__(self, settings: "Settings", owner: type) -> T:
        return cast(T, settings._config.build(self._key))


@dataclass(frozen=True)
class Changes:
    """What a call on a finished run asks for, in place of the run's own.

    Attributes:
        sure: The values of `sure` that it gives.
        target: Whether it names a target.
        data: Whether it names a key of the data.
        executor: Whether it sets the executor, which is then not adapted to a full training.
        pinned: What it fixes in a full training.
        keys: Those that were typed with a new value, and `train.top` with any.
    """

    sure: Mapping[str, Any] = field(default_factory=dict)
    target: bool = False
    data: bool = False
    executor: bool = False
    pinned: Pinned = field(default_factory=Pinned)
    keys: Collection[str] = ()

    def refuse(self, name: str, why: str) -> None:
        """Refuses a key, or a part's keys, where the call turns out to have no use for it."""
        refuse((key for key in self.keys if name in (key, part_of(key))), why)


class Record(NamedTuple):
    """Settings as they are stored: every key, those that decide a search, and `config.yaml`."""

    every_key: dict[str, Any]
    of_the_search: dict[str, Any]
    as_yaml: str


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The values and parts of a call, named after the keys of `hwnas fit`. `begun` is the run's
    header, if it has one yet."""

    seed: int
    budget: Budget
    limits: Costs | None
    teacher: str | None
    pretrained: tuple[str, ...] | None  # empty for a search of an earlier model alone
    cache_dir: str | None
    cache_max_mb: float
    wandb: Wandb
    begun: Header | None
    changes: Changes = field(default_factory=Changes)
    _config: Config

    space = _Part[Space]()
    objective = _Part[Objective]()
    proposer = _Part[Proposer]()
    filter = _Part[Filter]()
    gate = _Part[Gate]()
    stopper = _Part[Stopper]()
    data = _Part[LightningDataModule]()
    task = _Part[Task]()
    proxy = _Part[Proxy]()
    train = _Part[FullTraining]()
    sure = _Part[Sure]()

    @classmethod
    def of(cls, config: Config, **more: Any) -> Self:
        values = config.values
        counts = values.max_proposals, values.max_evaluations, values.max_failures
        return cls(
            seed=values.seed_everything,
            budget=Budget(*counts, max_time=seconds_in(values.max_time)),
            limits=values.limits,
            teacher=values.teacher,
            pretrained=source_names(values.pretrained),
            cache_dir=values.cache_dir,
            cache_max_mb=values.cache_max_mb,
            begun=config.begun,
            _config=config,
            **{"wandb": config.build("wandb")} | more,
        )

    @property
    def target(self) -> Target:
        """A run of an earlier release keeps the room that it recorded, unless a target is named."""
        target = cast(Target, self._config.build("target")).within(self.limits or {})
        if self.begun and legacy(self.begun).may_differ and not self.changes.target:
            return target.as_recorded(self.begun.limits)
        return target

    @property
    def recipe(self) -> Recipe:
        return self._config.recipe

    @property
    def labelling(self) -> str | None:
        """That of the task which was asked for. With None, the data's own tells the task."""
        parts = map(part_of, self._config.named | self._config.of_source)
        # A later release may guess otherwise, and a run that classifies goes on doing so.
        stored = self.begun and (self.begun.settings.get("task") or {}).get(
            "class_path", "Classify"
        )
        is_settled = "task" in parts or str(stored).endswith("Classify")
        return self.task.labelling if is_settled else None

    def task_for(self, dataset: Dataset) -> Task:
        """The task that was asked for, or else the one that the data is for, fitted to the data."""
        is_right = self.labelling or self.task.labelling == dataset.labelling
        return (self.task if is_right else BUILT_IN[dataset.labelling]()).fitted(dataset)

    def settle_task(self, task: Task) -> None:
        if task is not self.task:
            self._config.settle_part("task", task)

    def new_executor(self) -> Executor:
        return cast(Executor, self._config.build_anew("executor"))

    def search_executor(self) -> Executor:
        """The executor for the proposer's search, whose threads then suit its order."""
        executor = self.new_executor()
        return executor if self.proposer.out_of_order else executor.for_serial_order()

    def record(self, folder: Path, workers: int | None = None) -> Record:
        """The settings to store, with the executor's `workers`, for a resume and for `train`."""
        names = None if self.pretrained is None else [*self.pretrained]
        place = str(folder.absolute())
        dumped = self._config.dump(teacher=self.teacher, pretrained=names, run_dir=place)
        if workers and "workers" in dumped["executor"].get("init_args", {}):
            dumped["executor"]["init_args"]["workers"] = workers
        deciding = {k: v for k, v in dumped.items() if k not in (*OF_THE_CALL, "train", "sure")}
        return Record(dumped, deciding, self._config.as_yaml(dumped))
