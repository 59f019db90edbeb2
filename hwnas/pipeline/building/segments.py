"""A full training that ends on time: it runs in segments, and each corrects the schedule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from hwnas.architecture import Architecture
from hwnas.events import notify
from hwnas.pipeline.building import estimates
from hwnas.pipeline.building.estimates import Bounds
from hwnas.pipeline.building.machine import Timing
from hwnas.pipeline.finished_run import architecture_of
from hwnas.pipeline.preparing import Prepared
from hwnas.pipeline.train import Schedule
from hwnas.runs.events import TrainingSegment
from hwnas.runs.folder import RunFolder
from hwnas.runs.identity import digest
from hwnas.runs.winner import FOLDER
from hwnas.search.budget import Stopwatch
from hwnas.support.wording import duration, time_text
from hwnas.training.classifier import Classifier
from hwnas.training.data import steps_an_epoch
from hwnas.training.full import FullEvaluator, FullTraining, Length, Pinned, TrainingJob
from hwnas.trials.trial import Outcome, Trial, cost_text, main_costs

Finishing = Callable[[Sequence[Architecture]], float]
"""Times what follows the training of these networks."""


class PacedSchedule(Schedule):
    """The schedule of the journal's open round. Each segment is in the journal before it runs, so
    one that is resumed has the schedule that it had. A new round `begins` with its finalists and
    their timing."""

    newest_wins_ties = True
    earlier_stays = "The new model does worse on validation, so the earlier one stays."

    def __init__(
        self,
        train: FullTraining,
        ready: Prepared,
        journal: RunFolder,
        stopwatch: Stopwatch,
        allowed: float,
        finishing: Finishing,
        begins: tuple[Sequence[Trial], Timing] | None,
    ) -> None:
        self._train, self._ready, self._journal = train, ready, journal
        self._stopwatch, self._allowed, self._finishing = stopwatch, allowed, finishing
        current = journal.history.rounds[-1]
        self._plan, self._segments = current.plan, current.segments
        self._pass_steps = steps_an_epoch(len(ready.dataset.train), self._plan.batch_size)
        self._is_resumed = begins is None
        if begins:
            journal.record(self._first_segment(*begins))
        super().__init__(self._evaluator())

    def announce(self, trials: Sequence[Trial], untrained: Sequence[Trial]) -> None:
        for trial in trials:
            costs = ", ".join(
                time_text(trial.costs[name], self._journal.history.header.time_range)
                if name == "latency_ms"
                else cost_text({name: trial.costs[name]})
                for name in main_costs(trial.costs)
            )
            notify(f"\nTraining trial {trial.number} ({costs}):\n  {trial.description}")

    def job(self, trial: Trial) -> TrainingJob:
        segment = self._segments[-1]
        length = Length(segment.epochs, segment.epoch_steps, estimates.tuning_epochs(segment))
        pause = None if segment.is_last else segment.end
        return replace(super().job(trial), step=pause, length=length)

    def report(self, number: int, outcome: Outcome) -> None:
        if outcome.failure:
            notify(f"  Trial {number} failed: {outcome.failure}")

    def end_segment(self, paused: Sequence[Trial]) -> None:
        segments, allowed, clock = self._segments, self._allowed, self._stopwatch
        if self._is_resumed:  # so that an interruption costs the training nothing
            last, self._is_resumed = segments[-1], False
            clock.set_to(last.seconds + (last.end - last.begin) * last.epoch_seconds)
        if not paused:
            return
        is_due = estimates.is_time_to_retime(segments, clock.seconds, allowed)
        finishing = self._finishing([*map(architecture_of, paused)]) if is_due else math.inf
        segment = estimates.next_segment(segments, clock.seconds, allowed, self._bounds, finishing)
        self._journal.record(segment)
        done, steps = (epochs * segment.epoch_steps for epochs in (segment.begin, segment.epochs))
        left = (segment.epochs - segment.begin) * segment.epoch_seconds + segment.finishing_seconds
        notify(f"  step {done:,} of {steps:,}, {duration(left)} left")

    def lengths(self) -> tuple[int, float]:
        return self._passes(self._segments[-1]), self._plan.inherited_epochs

    def _first_segment(self, trials: Sequence[Trial], timing: Timing) -> TrainingSegment:
        now, each = self._stopwatch.seconds, self._pass_steps
        if not self._train.epochs:
            steps = (self._allowed - now - timing.finishing) / timing.step
            each = estimates.steps_between_pauses(steps, each)
        empty = TrainingSegment(
            seconds=now,
            trials=[trial.number for trial in trials],
            begin=0,
            end=0,
            epochs=0,
            epoch_steps=each,
            epoch_seconds=each * timing.step,
            finishing_seconds=timing.finishing,
        )
        return estimates.scheduled(empty, self._allowed, self._bounds)

    @property
    def _bounds(self) -> Bounds:
        """The epochs allowed. A user's own schedule may be fixed at its first length."""
        if fixed := self._train.epochs:
            return Bounds(fixed, fixed)
        own = type(self._ready.recipe.model).configure_optimizers
        is_free = own is Classifier.configure_optimizers or not self._segments
        return Bounds() if is_free else Bounds(most=self._segments[0].epochs)

    def _passes(self, segment: TrainingSegment) -> int:
        return max(1, round(segment.epochs * segment.epoch_steps / self._pass_steps))

    def _evaluator(self) -> FullEvaluator:
        ready, plan, first, folder = self._ready, self._plan, self._segments[0], self._journal.path
        epochs = self._passes(first)
        decay = self._train.total_decay * estimates.decay_share(epochs, plan.inherited_epochs)
        train = replace(self._train, epochs=epochs, batch_size=plan.batch_size, total_decay=decay)
        if plan.eases_rate:
            usual = train.resolved(ready.recipe, len(ready.dataset.train), {}).lr or 0.0
            train = replace(train, lr=usual * estimates.rate_share(epochs, plan.inherited_epochs))
        return FullEvaluator(
            ready.dataset,
            train,
            ready.recipe,
            folder / FOLDER,
            Pinned(batch_size=True, epochs_are_planned=not self._train.epochs),
            teacher=ready.credit,
            paced=digest(plan.seconds, first),
            start=folder / plan.start if plan.start else None,
        )
