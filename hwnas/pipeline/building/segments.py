"""A full training that ends on time: it runs in segments, and each corrects the schedule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from hwnas.architecture import Architecture
from hwnas.config.resolved import Config
from hwnas.executors import Executor
from hwnas.pipeline.building import estimates
from hwnas.pipeline.building.estimates import Bounds
from hwnas.pipeline.building.machine import Timing, full_executor
from hwnas.pipeline.finalists import finalists_among, training_on
from hwnas.pipeline.finished_run import architecture_of
from hwnas.pipeline.preparing import Prepared
from hwnas.runs.events import TrainingSegment
from hwnas.runs.identity import digest
from hwnas.runs.winner import FOLDER, Finalist
from hwnas.search.budget import Stopwatch
from hwnas.search.loop import Loop
from hwnas.support.wording import duration
from hwnas.training.classifier import Classifier
from hwnas.training.data import steps_an_epoch
from hwnas.training.full import FullEvaluator, FullTraining
from hwnas.trials.trial import Candidate, Trial

Finishing = Callable[[Sequence[Architecture]], float]
"""Times what follows their training."""


class TimedTraining:
    """Of the journal's open round. Each segment is in the journal before it runs, so one that is
    resumed has the schedule that it had."""

    def __init__(
        self, config: Config, ready: Prepared, loop: Loop, stopwatch: Stopwatch, allowed: float
    ) -> None:
        self._config, self._ready, self._loop = config, ready, loop
        self._stopwatch, self._allowed = stopwatch, allowed
        self._round, self._train = loop.history.rounds[-1], config.build("train")
        self._pass_steps = steps_an_epoch(len(ready.dataset.train), self._round.plan.batch_size)
        self._is_resumed = bool(self._round.segments)

    def begin(self, trials: Sequence[Trial], timing: Timing) -> None:
        now, fixed = self._stopwatch.seconds, self._train.epochs
        steps = (self._allowed - now - timing.finishing) / timing.step
        each = (
            self._pass_steps if fixed else estimates.steps_between_pauses(steps, self._pass_steps)
        )
        numbers = [trial.number for trial in trials]
        first = TrainingSegment(now, numbers, 0, 0, 0, each, each * timing.step, timing.finishing)
        self._loop.record(estimates.scheduled(first, self._allowed, self._bounds), durable=True)

    def run(self, folder: Path, finishing: Finishing) -> tuple[list[Finalist], FullEvaluator]:
        segments, evaluator = self._round.segments, self._evaluator(folder)
        trials = [self._loop.trials[number] for number in segments[0].trials]
        going = [trial for trial in trials if not evaluator.scores(architecture_of(trial))]
        executor = full_executor(self._config, len(trials), evaluator.dataset)
        with training_on(executor, evaluator):
            while going := self._run_segment(segments[-1], going, executor):
                segment = self._next_segment(going, finishing)
                self._loop.record(segment, durable=True)
                self._show(segment)
        epochs, inherited = self._passes(segments[-1]), self._round.plan.inherited_epochs
        return [
            replace(one, epochs=epochs, inherited_epochs=inherited)
            for one in finalists_among(trials, evaluator)
        ], evaluator

    def _next_segment(self, trials: Sequence[Trial], finishing: Finishing) -> TrainingSegment:
        segments, allowed = self._round.segments, self._allowed
        is_due = estimates.is_time_to_retime(segments, self._stopwatch.seconds, allowed)
        seconds = finishing([*map(architecture_of, trials)]) if is_due else math.inf
        return estimates.next_segment(
            segments, self._stopwatch.seconds, allowed, self._bounds, seconds
        )

    @property
    def _bounds(self) -> Bounds:
        """A user's own schedule may keep its first length in the checkpoint."""
        if fixed := self._train.epochs:
            return Bounds(fixed, fixed)
        own = type(self._ready.recipe.model).configure_optimizers
        segments = self._round.segments
        is_free = own is Classifier.configure_optimizers or not segments
        return Bounds() if is_free else Bounds(most=segments[0].epochs)

    def _passes(self, segment: TrainingSegment) -> int:
        return max(1, round(segment.epochs * segment.epoch_steps / self._pass_steps))

    def _evaluator(self, folder: Path) -> FullEvaluator:
        ready, plan, first = self._ready, self._round.plan, self._round.segments[0]
        epochs = self._passes(first)
        decay = self._train.total_decay * estimates.decay_share(epochs, plan.inherited_epochs)
        train: FullTraining = replace(
            self._train, epochs=epochs, batch_size=plan.batch_size, total_decay=decay
        )
        if plan.eases_rate:
            usual = train.resolved(ready.recipe, len(ready.dataset.train), ()).lr or 0.0
            train = replace(train, lr=usual * estimates.rate_share(epochs, plan.inherited_epochs))
        return FullEvaluator(
            ready.dataset, train, ready.recipe, folder / FOLDER, {"train.batch_size"},
            teacher=ready.teacher.credit if ready.teacher else None,
            paced=digest(plan.seconds, first),
            start=folder / plan.start if plan.start else None,
        )  # fmt: skip

    def _run_segment(
        self, segment: TrainingSegment, trials: Sequence[Trial], executor: Executor
    ) -> list[Trial]:
        """Gives those that go on."""
        schedule = {"max_epochs": segment.epochs, "limit_train_batches": segment.epoch_steps}
        schedule["tuning_epochs"] = estimates.tuning_epochs(segment)
        pause = None if segment.is_last else segment.end
        for trial in trials:
            knobs = {"trial": trial.number, **schedule}
            executor.submit(trial.number, Candidate(knobs, trial.costs, trial.architecture, pause))
        outcomes = dict(executor.collect() for _ in trials)
        for number, outcome in outcomes.items():
            if outcome.failure:
                print(f"  Trial {number} failed: {outcome.failure}")
        if self._is_resumed:  # so that an interruption costs the training nothing
            planned = (segment.end - segment.begin) * segment.epoch_seconds
            self._stopwatch.set_to(segment.seconds + planned)
            self._is_resumed = False
        ended = {n for n, one in outcomes.items() if one.failure or one.accuracy is not None}
        return [trial for trial in trials if trial.number not in ended]

    def _show(self, segment: TrainingSegment) -> None:
        done, steps = (epochs * segment.epoch_steps for epochs in (segment.begin, segment.epochs))
        left = (segment.epochs - segment.begin) * segment.epoch_seconds + segment.finishing_seconds
        print(f"  step {done:,} of {steps:,}, {duration(left)} left", flush=True)
