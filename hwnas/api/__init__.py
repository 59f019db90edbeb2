"""The Python API: whole searches from a config, and ask-and-tell with one's own training."""

import copy
import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np

from hwnas.conformal import Filter, Recall
from hwnas.executors import Executor, Serial
from hwnas.objectives import Accuracy, Objective
from hwnas.proposers import Guided, Proposer
from hwnas.proposers.problem import Problem
from hwnas.runs.summary import Summary
from hwnas.search.budget import Budget
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop, Storage
from hwnas.spaces import Grid, NetworkSpace, Space, Table
from hwnas.support.environment import shorten_spin
from hwnas.support.errors import require
from hwnas.trials.evaluator import Evaluator, FunctionEvaluator, checked
from hwnas.trials.trial import Choices, Costs, Outcome, Trial, Value


def fit(config: str | Path, overrides: Mapping[str, Any] | None = None) -> Summary:
    """Runs `hwnas fit`. `overrides` maps the command's keys, such as `filter.delta`, to values."""
    shorten_spin()
    from hwnas.cli.fit import search  # imports Lightning

    arguments = ["--config", str(config)]
    for key, value in (overrides or {}).items():
        text = value if isinstance(value, str | Path) else json.dumps(value, default=_plain)
        arguments.append(f"--{key}={text}")
    return search(arguments)


class Search:
    """A search over your own knobs, or over a `Table`.

    Args:
        space: A `Space`, or the values of each knob, as for a `Grid`.
        proposer: `Guided` by default. It chooses by its own bound, so nothing of its is pruned.
        filter: `Recall` by default.
        gate: The warm-up, the threshold and the audits.
        objective: `Accuracy` by default.
        limits: Hard upper limits by cost name.
        seed: Seeds proposals, audits and surrogates.
        max_proposals: Ends the search. So does `max_evaluations`, whichever comes first.
        run_dir: A folder to keep the run in. Naming an existing one resumes it.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Sequence[Value]],
        *,
        proposer: Proposer | None = None,
        filter: Filter | None = None,
        gate: Gate | None = None,
        objective: Objective | None = None,
        limits: Costs | None = None,
        seed: int = 0,
        max_proposals: int | None = None,
        max_evaluations: int | None = None,
        run_dir: str | Path | None = None,
    ) -> None:
        self._space = space = space if isinstance(space, Space) else Grid(space)
        require(
            not isinstance(space, NetworkSpace),
            f"{type(space).__name__} needs images and a target: search it with hwnas.fit.",
        )
        proposer, filter, gate = proposer or Guided(), filter or Recall(), gate or Gate()
        for part in (proposer, filter, gate, objective):
            require(not inspect.isclass(part), f"Pass an instance, not the class {part}.")
        seed = int(seed)
        problem = Problem(space, objective or Accuracy(), limits)
        self._budget, storage = Budget(max_proposals, max_evaluations), None
        if run_dir is not None:
            parts = {"space": space, "proposer": proposer, "filter": filter, "gate": gate}
            parts |= {"objective": problem.objective, "limits": problem.limits, "seed": seed}
            fingerprint = space.fingerprint() if isinstance(space, Table) else ""
            storage = Storage(run_dir, _settings(parts), fingerprint)
        self._loop = Loop(problem, proposer, filter, gate, seed, storage)
        self._loop.open()
        self._unanswered = self._loop.outstanding
        self._closed = False

    def ask(self) -> Trial | None:
        """The next candidate that is worth training, or None when the search is over."""
        loop = self._open_loop()
        while self._unanswered:  # asked for before a restart, and never told
            if (earlier := self._unanswered.pop(0)).status == "pending":
                return copy.deepcopy(earlier)
        loop.feed_finished()
        while not loop.stopped:
            loop.stopped = self._budget.reached(len(loop.trials), loop.spent)
            if not loop.stopped and (trial := loop.propose()) and trial.status == "pending":
                return copy.deepcopy(trial)  # training code may well take its knobs apart
        return None

    def __iter__(self) -> Iterator[Trial]:
        return iter(self.ask, None)

    def tell(self, trial: Trial, accuracy: float | None) -> None:
        """Reports a result, in any order. None or NaN marks the trial as failed."""
        loop = self._open_loop()
        require(
            trial.number < len(loop.trials)
            and loop.trials[trial.number].description == trial.description,
            f"Trial {trial.number} is not one that this search proposed.",
        )
        if accuracy is None:
            loop.record(trial.number, Outcome(failure="reported as failed"))
        else:
            loop.record(trial.number, checked(Outcome(float(accuracy), trained=True)))

    def run(
        self, train: Callable[[Choices], float] | None = None, executor: Executor | None = None
    ) -> Summary:
        """Asks and tells to the end, then closes. `train` maps knobs to accuracy, and an exception
        in it fails that trial only. A `Table` needs none."""
        evaluator: Evaluator
        if train is None and isinstance(self._space, Table):
            evaluator = self._space.evaluator()
        else:
            require(callable(train), "run needs a function from knobs to accuracy.")
            assert train is not None
            evaluator = FunctionEvaluator(train)
        with self, closing(executor or Serial()) as running:
            running.start(evaluator)
            self._open_loop().run(running, self._budget)
        return self.summary

    @property
    def trials(self) -> Sequence[Trial]:
        """Every proposal, pruned ones included."""
        return tuple(self._loop.trials)

    @property
    def summary(self) -> Summary:
        return self._loop.summary()

    def close(self) -> None:
        """Writes the run folder's summary and table, and frees it for another writer."""
        if not self._closed:
            self._closed = True
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_loop(self) -> Loop:
        require(
            not self._closed, "This search is closed. To go on, make one with the same run_dir."
        )
        return self._loop


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _settings(part: object) -> Any:
    """A part as plain data, read from the attributes that bear its constructor's names."""
    if isinstance(part, np.generic | np.ndarray):
        return _plain(part)
    if isinstance(part, Value | None):
        return part
    if isinstance(part, Mapping):
        return {str(key): _settings(value) for key, value in part.items()}
    if isinstance(part, Sequence):
        return [_settings(value) for value in part]
    if inspect.isroutine(part) or inspect.isclass(part):
        return part.__qualname__
    if isinstance(part, Path):
        return str(part)
    names = inspect.signature(type(part).__init__).parameters
    arguments = {name: _settings(getattr(part, name)) for name in names if hasattr(part, name)}
    return {"class_path": type(part).__qualname__, "init_args": arguments}
