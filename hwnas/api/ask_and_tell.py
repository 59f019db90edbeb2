"""`Search`: ask and tell, with one's own training."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Self

from hwnas.api.calls import listener_for
from hwnas.conformal import Filter, Recall
from hwnas.events import Listener, listening
from hwnas.executors import Executor, Serial
from hwnas.objectives import Accuracy, Objective
from hwnas.proposers import Guided, Proposer
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import Location, Storage
from hwnas.runs.summary import Summary
from hwnas.search.budget import STOP_AFTER, Budget, Stopwatch
from hwnas.search.driver import drive
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.search.racing import require_rungs
from hwnas.spaces import Grid, Space
from hwnas.stoppers import Stopper
from hwnas.support.errors import require
from hwnas.tracking.progress import ProgressEvents
from hwnas.trials.course import UNBROKEN
from hwnas.trials.evaluator import Evaluator, FunctionEvaluator, checked
from hwnas.trials.trial import Choices, Costs, Outcome, Trial, Value


class Search:
    """A search over your own knobs or over a `Table`, in which you do the training. Use it as a
    context manager, and loop over it to get the trials. The loop never gives you the same knobs
    twice. After an interruption, an unfinished trial is given again.

    Args:
        space: A `Space`, or the values of each knob, as for a `Grid`.
        proposer: Chooses the candidates. The default is `Guided`, whose proposals are never pruned.
        filter: Bounds each candidate's reward. The default is `Recall`.
        gate: The warm-up, the threshold and the audits.
        objective: Turns accuracy and costs into a reward. The default is `Accuracy`.
        limits: Hard upper limits by cost name.
        seed: Seeds proposals, audits and surrogates.
        max_proposals: Ends the search after this many proposals.
        max_evaluations: Ends the search after this many evaluations.
        run_dir: A folder to keep the run in. Naming an existing one resumes it.
        noisy: Set it if the same knobs can give another accuracy, so that a repeat is trained
            again. Otherwise a repeat takes the known result, and still counts towards the budget.
        stopper: Decides when `report` stops a training, with `Race` as the default. If one is
            given, it also judges a `Table`'s columns from earlier epochs.
        listener: Takes the search's events, in place of the terminal, which shows only failures and
            warnings.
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
        run_dir: Location | None = None,
        noisy: bool = False,
        stopper: Stopper | None = None,
        listener: Listener | None = None,
    ) -> None:
        space = space if isinstance(space, Space) else Grid(space)
        require(
            not space.builds_networks,
            f"{type(space).__name__} needs data and a target: search it with hwnas.fit.",
        )
        proposer, filter, gate = proposer or Guided(), filter or Recall(), gate or Gate()
        for part in (proposer, filter, gate, objective, stopper):
            require(not inspect.isclass(part), f"Pass an instance, not the class {part}.")
        storage = None if run_dir is None else Storage(Path(run_dir).expanduser())
        problem = Problem(space, objective or Accuracy(), limits)
        budget = Budget(max_proposals, max_evaluations)
        self._stopper, self._lookup = stopper, space.lookup(bool(stopper and stopper.stops))
        course = self._lookup.course if self._lookup else UNBROKEN
        self._loop = Loop(
            problem, proposer, filter, gate, int(seed), budget, storage, stopper, course
        )
        self._loop.open()
        self._listener = listener_for(listener)
        self._loop.watch(ProgressEvents(budget, Stopwatch(), self._listener))
        self._noisy, self._closed = noisy, False
        self._ended_by_report: set[int] = set()

    def ask(self) -> Trial | None:
        """Returns the next trial to train. You may ask for several before you tell any. A repeat
        already has its `accuracy`.

        It returns None if the search is `finished`, or if the proposer needs an outstanding result
        first, as `Frontier` can.
        """
        with listening(self._listener):
            trial = self._open_loop().ask()
        if trial and (known := self._known(trial).get(None)):
            trial = replace(trial, accuracy=known.accuracy)
        return copy.deepcopy(trial)  # training code may well take its knobs apart

    def __iter__(self) -> Iterator[Trial]:
        """Asks again and again, and answers repeats itself."""
        repeats = 0
        for trial in iter(self.ask, None):
            repeats = repeats + 1 if self._ends_as_a_repeat(trial) else 0
            if not repeats:
                yield trial
            elif repeats == STOP_AFTER and not self._loop.budget.is_finite:
                self._loop.stopped = f"{repeats} proposals in a row were repeats"

    def report(self, trial: Trial, step: float, value: float) -> bool:
        """Takes the accuracy so far, and returns whether to stop the training. Report the same
        steps for every trial. A stopped trial needs no `tell`. NaN marks the trial as failed."""
        require(0 <= step < math.inf, f"A step must be a number, 0 or more, not {step}.")
        loop, outcome = self._loop_of(trial), checked(Outcome(float(value), trained=True))
        require(
            loop.trials[trial.number].status != "evaluated",
            f"Trial {trial.number} is evaluated already.",
        )
        if has_ended := loop.report(trial.number, step, outcome):
            self._ended_by_report.add(trial.number)
        return has_ended

    def tell(self, trial: Trial, accuracy: float | None) -> None:
        """Reports a result, in any order. None or NaN marks the trial as failed. After `report`
        has said to stop, it changes nothing."""
        loop = self._loop_of(trial)
        if trial.number in self._ended_by_report:
            return
        if accuracy is None:
            loop.tell(trial.number, Outcome(failure="reported as failed"))
        else:
            loop.tell(trial.number, checked(Outcome(float(accuracy), trained=True)))

    def run(
        self, train: Callable[[Choices], float] | None = None, executor: Executor | None = None
    ) -> Summary:
        """Runs the search to its end, and closes it. `train` maps knobs to accuracy, and an
        exception in it fails only that trial. A `Table` needs no function. Parallel workers may
        also call `train` on candidates that never become trials."""
        evaluator: Evaluator
        if train is None and self._lookup:
            evaluator = self._lookup
        else:
            require(callable(train), "run needs a function from knobs to accuracy.")
            assert train is not None
            evaluator = FunctionEvaluator(train)
        with self, listening(self._listener), closing(executor or Serial()) as running:
            require_rungs(self._stopper, evaluator)
            running.start(evaluator)
            drive(self._open_loop(), running, reuse=not self._noisy)
        return self.summary

    @property
    def finished(self) -> bool:
        """Whether `ask` has found that nothing more will be proposed."""
        return self._loop.stopped is not None

    @property
    def trials(self) -> Sequence[Trial]:
        """Every proposal, pruned ones included."""
        return tuple(self._loop.trials)

    @property
    def summary(self) -> Summary:
        """The totals and the best trial so far."""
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

    def _known(self, trial: Trial) -> Mapping[float | None, Outcome]:
        return {} if self._noisy else self._loop.known_outcomes(trial)

    def _ends_as_a_repeat(self, trial: Trial) -> bool:
        """Ends a repeat by its known result or a ruling on its known rungs, and says if it did."""
        if None in (known := self._known(trial)):
            self._loop.tell(trial.number, known[None])
            return True
        steps = sorted(step for step in known if step is not None)
        return any(self._loop.report(trial.number, step, known[step]) for step in steps)

    def _loop_of(self, trial: Trial) -> Loop:
        loop = self._open_loop()
        require(
            trial.number < len(loop.trials)
            and loop.trials[trial.number].description == trial.description,
            f"Trial {trial.number} is not one that this search proposed.",
        )
        return loop

    def _open_loop(self) -> Loop:
        require(
            not self._closed, "This search is closed. To go on, make one with the same run_dir."
        )
        return self._loop
