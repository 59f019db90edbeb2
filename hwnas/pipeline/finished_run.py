"""What `train`, `export` and `predict` read from a run's folder. It imports no torch, and parses
no settings, until something needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from hwnas.architecture import Architecture
from hwnas.config import Overrides
from hwnas.config.early import check_run_keys
from hwnas.config.objects import is_parsable, made_again
from hwnas.events import notify
from hwnas.runs.folder import CONFIG, Location, load_history
from hwnas.runs.upgrades import legacy
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted
from hwnas.support.process import loading_torch
from hwnas.trials.limits import Limits, require_costs, same_costs
from hwnas.trials.trial import Trial, cost_text, results

if TYPE_CHECKING:
    from hwnas.config.settings import Settings
    from hwnas.data.base import DataReader
    from hwnas.targets import Target
    from hwnas.tasks import Task


class FinishedRun:
    """A searched run, under `overrides` such as a `data.path` that has moved. `used` names the
    parts that the caller reads, and any other key is refused. A build passes the `settings` and the
    `data` that it has."""

    def __init__(
        self,
        folder: Location,
        overrides: Overrides = None,
        used: Sequence[str] = (),
        data: "DataReader | None" = None,
        settings: "Settings | None" = None,
    ) -> None:
        self.folder, self._data, self._used = Path(folder).expanduser(), data, used
        self.history, self.quoted = load_history(self.folder), quoted(self.folder)
        require(self.history.trials, f"{self.folder} has no trials yet.")
        saved = self.folder / CONFIG  # a run of `Search` has none
        self._saved = saved if saved.exists() or self.history.trials[0].architecture else None
        self._pairs = check_run_keys(self._saved, overrides) if overrides else []
        self._given = settings or (self._parse() if self._pairs else None)

    @cached_property
    def settings(self) -> "Settings":
        return self._given or self._parse()

    def _parse(self) -> "Settings":
        with loading_torch():
            from hwnas.config.commands import for_run
        return for_run(self._saved, self.history.header, self._pairs, self._used)

    @property
    def target(self) -> "Target":
        return self.settings.target

    @cached_property
    def task(self) -> "Task":
        """The run's task. A built-in one is made without the parser, which would load torch."""
        stored = self.history.header.settings.get("task") or {"class_path": "hwnas.tasks.Classify"}
        spec: dict[str, Any] = {"init_args": {}, **stored}
        return cast("Task", made_again(spec)) if is_parsable(spec) else self.settings.task

    @property
    def sure_changes(self) -> Mapping[str, Any]:
        """The values of `sure` that this call asks for, in place of the training's."""
        return self._given.changes.sure if self._given else {}

    @property
    def is_retargeted(self) -> bool:
        """Whether this call asks for another target than the run's."""
        return self._given is not None and self._given.changes.target

    @property
    def names_data(self) -> bool:
        """Whether this call gives any key of `data`."""
        return self._given is not None and self._given.changes.data

    def refuse_data_changes(self, why: str) -> None:
        """Refuses the keys of `data`, in a call that turns out not to read it."""
        if self._given:
            self._given.changes.refuse("data", why)

    @cached_property
    def limits(self) -> Limits:
        example = self.priced(self.history.trials[0])
        hardware = self.target.limits if example.architecture else self.history.header.limits
        limits = Limits(hardware).tightened(self.settings.limits)
        require_costs("limits", limits, example.costs)
        return self._as_once_met(limits)

    def _as_once_met(self, limits: Limits) -> Limits:
        """Raises the limits so that trials which met them under an earlier release's cost model
        still do. A limit that this call sets is not raised."""
        header = self.history.header
        if self.is_retargeted or not legacy(header).may_differ:
            return limits
        raised = Limits(limits)
        for costs in (self.priced(trial).costs for trial in results(self.history.trials)):
            for name, limit in raised.broken_by(costs).items():
                raised[name] = costs[name] if limits[name] == header.limits.get(name) else limit
        if over := {name: limit for name, limit in raised.items() if limit > limits[name]}:
            notify(
                "This release prices the run's models higher than the one that chose them, at up "
                f"to {cost_text(over)}. They are allowed all the same."
            )
        return raised

    def priced(self, trial: Trial) -> Trial:
        """The trial with its costs on today's target, which may not be the search's board."""
        if trial.architecture is None or self._has_the_same_target:
            return trial
        return replace(trial, costs=self.target.costs(trial.architecture))

    @cached_property
    def _has_the_same_target(self) -> bool:
        first = self.history.trials[0]
        if any(key.startswith("limits") for key, _ in self._pairs):
            return False  # a limit on RAM can change the plan, and so the costs
        return not self.is_retargeted and same_costs(
            self.target.costs(architecture_of(first)), first.costs
        )

    @property
    def has_read_data(self) -> bool:
        return self._data is not None

    def read_data(self, architecture: Architecture) -> "DataReader":
        with loading_torch():
            from hwnas.pipeline.setup import read_data
        self._data = data = self._data or read_data(self.settings, self.folder)
        dataset, task = data.dataset, architecture.task
        (stored, classes), front_end = self.task.shape(dataset), architecture.front_end
        require(
            classes == task.classes
            and dataset.kind.offers(stored, task.input_shape)
            and (front_end is None or front_end in dataset.kind.front_ends),
            f"The data now has {classes} classes of {stored} {dataset.kind.noun}s, but the search "
            f"was for {task.classes} classes of {task.input_shape}. Restore it, or search again.",
        )
        require(len(data.test_split), "The data has no test examples.")
        return data


def architecture_of(trial: Trial) -> Architecture:
    if trial.architecture is None:
        raise HwnasError(
            "This run searched a table or your own knobs, so it has no network to train."
        )
    return trial.architecture
