"""What `train` and `export` read from a run's folder."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hwnas.architecture import Architecture
from hwnas.config import Overrides, as_pairs
from hwnas.config.effects import refuse, refuse_outside
from hwnas.config.files import stored_config
from hwnas.config.resolved import Config, part_of
from hwnas.data.base import DataReader
from hwnas.data.foreign import Decoded, as_reader
from hwnas.data.remembered import EXAMPLES, Remembered
from hwnas.objectives import Objective
from hwnas.pipeline.preparing import Preparation
from hwnas.runs.folder import CONFIG, EARLIER, JOURNAL, Location, load_history
from hwnas.runs.winner import FOLDER
from hwnas.search.resume import same_costs
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted
from hwnas.targets import Target
from hwnas.training.full import FullEvaluator
from hwnas.training.sureness import Sure
from hwnas.trials.limits import Limits, require_costs
from hwnas.trials.trial import Trial

_OF_ONE_BOARD = ("core", "mhz", "ram_kb", "flash_kb", "latency_model", "kernels")


class FinishedRun:
    """`overrides` are keys of `hwnas fit`, such as a `data.path` that has moved. `used` names the
    parts that the caller reads, and any other key is refused. `data` is the run's,
    where the caller has read it."""

    def __init__(
        self,
        folder: Location,
        overrides: Overrides,
        used: Sequence[str],
        data: DataReader | Decoded | None = None,
    ) -> None:
        self.folder, self._data = Path(folder).expanduser(), data
        self.history, self.quoted = load_history(self.folder), quoted(self.folder)
        require(self.history.trials, f"{self.folder} has no trials yet.")
        pairs = as_pairs(overrides)
        if "target.name" in dict(pairs) and not isinstance(dict(pairs).get("target"), Target):
            start = next(i for i, (key, _) in enumerate(pairs) if key.startswith("target"))
            pairs[start:start] = [
                ("target", "Board"),
                *((f"target.{k}", None) for k in _OF_ONE_BOARD),
            ]
        saved = self.folder / CONFIG  # a run of `Search` has none
        has_config = saved.exists() or self.history.trials[0].architecture
        self.config = Config(saved if has_config else None, pairs, self.history.header)
        self.stored = stored_config(self.folder)
        refuse_outside(self.config, used, self.stored, f"this command reads only {', '.join(used)}")

    @cached_property
    def target(self) -> Target:
        target: Target = self.config.build("target")
        return target

    @cached_property
    def objective(self) -> Objective:
        objective: Objective = self.config.build("objective")
        return objective

    @cached_property
    def sure(self) -> Sure:
        sure: Sure = self.config.build("sure")
        return sure

    @cached_property
    def sure_changes(self) -> dict[str, Any]:
        """The values of `sure` that this call asks for, in place of the training's."""
        named, values = self.config.named, asdict(self.sure)
        return {k: v for k, v in values.items() if {"sure", f"sure.{k}"} & named}

    @property
    def is_retargeted(self) -> bool:
        """Whether this call asks for another target than the run's."""
        return any(key.startswith("target") for key in self.config.named)

    def refuse_data_changes(self, why: str) -> None:
        """For a call that turns out not to read the data."""
        asked = self.config.changes(self.stored) & self.config.typed
        refuse((key for key in asked if part_of(key) == "data"), why)

    @cached_property
    def limits(self) -> Limits:
        example = self.priced(self.history.trials[0])
        hardware = self.target.limits if example.architecture else self.history.header.limits
        limits = Limits(hardware).tightened(self.config.values.limits)
        require_costs("limits", limits, example.costs)
        return limits

    def priced(self, trial: Trial) -> Trial:
        """With its costs on today's target, which may be another board than the search's."""
        if trial.architecture is None or self._has_the_same_target:
            return trial
        return replace(trial, costs=self.target.costs(trial.architecture))

    @cached_property
    def _has_the_same_target(self) -> bool:
        first = self.history.trials[0]
        if any(key.partition(".")[0] == "target" for key in self.config.named):
            return False
        return same_costs(self.target.costs(architecture_of(first)), first.costs)

    def read_data(self, architecture: Architecture) -> DataReader | Decoded:
        data = self._data or as_reader(
            self.config.build("data"), self.history.header, examples_before(self.folder)
        )
        dataset, task = data.dataset, architecture.task
        (stored, classes), front_end = dataset.task, architecture.front_end
        require(
            classes == task.classes
            and dataset.kind.offers(stored, task.input_shape)
            and (front_end is None or front_end in dataset.kind.front_ends),
            f"The data now has {classes} classes of {stored} {dataset.kind.noun}s, but the search "
            f"was for {task.classes} classes of {task.input_shape}. Restore it, or search again.",
        )
        require(len(data.test_split), "The data has no test examples.")
        return data

    def evaluator(self, data: DataReader | Decoded) -> FullEvaluator:
        plan = self.config.build("train")
        preparation = Preparation(self.config, data, self.history.header.chosen, print)
        ready = preparation.for_training()
        changed = self.config.typed | self.config.changes(self.stored)
        changed |= self.config.differences(self.history.header.settings)
        root, credit = self.folder / FOLDER, ready.teacher.credit if ready.teacher else None
        return FullEvaluator(ready.dataset, plan, ready.recipe, root, changed, credit)


def examples_before(run: Path) -> Remembered | None:
    """Those of the run that this one was built from."""
    path = run / EARLIER / EXAMPLES
    return Remembered.read(path) if path.exists() and (run / JOURNAL).exists() else None


def architecture_of(trial: Trial) -> Architecture:
    if trial.architecture is None:
        raise HwnasError(
            "This run searched a table or your own knobs, so it has no network to train."
        )
    return trial.architecture
