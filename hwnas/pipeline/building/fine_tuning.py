"""The strategy where most candidates are pretrained networks, and its arithmetic."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import filterfalse, islice, product

import numpy as np

from hwnas.architecture import Architecture
from hwnas.data.dataset import Dataset
from hwnas.events import notify
from hwnas.pipeline.building.estimates import (
    FEWEST_TO_CHOOSE,
    LONG_FROM,
    training_work,
    wanted_examples,
)
from hwnas.pipeline.building.machine import Timer, Timing
from hwnas.pipeline.building.strategy import (
    Choice,
    Lengths,
    Standard,
    StartingModel,
    Strategy,
    distinct,
)
from hwnas.pipeline.finished_run import architecture_of
from hwnas.proposers.problem import Problem
from hwnas.runs.events import Plan
from hwnas.runs.scores import standard_error
from hwnas.search.loop import Loop
from hwnas.spaces.base import Prospect
from hwnas.spaces.transfer import Transfer
from hwnas.training.data import fitted_batch_size
from hwnas.trials.trial import Choices, Outcome, Trial, main_costs, results

# What the logit of a score loses for each factor e by which a training is too short.
BY_STEPS, BY_STEPS_FROM_SCRATCH = 0.15, 0.35
SCRATCH_LENGTH = 3  # times the examples that a fine-tuning wants
FEWEST_STEPS, TOO_FEW_STEPS = 100, 1.0
LEAST_SEARCHED, MOST_SEARCHED = 0.25, 0.5  # of the time
FEWEST_CANDIDATES = 4
START_S, CANDIDATE_FACTOR = 10.0, 1.8  # to start the workers; a candidate's time over its steps'
MOST_FINALISTS = 3
ANEW_FROM = 2  # times the seconds of the earlier rounds
SCRATCH_LED = "a network from scratch led, and its training can use all the time"
FRONT_SHARES = (0.7, 0.5, 0.25, 0.125)  # of a cost of the chosen network


class FromPretrained(Strategy):
    preparing_share = 0.25

    def choose(self, timed: Timer, lengths: Lengths, earlier: StartingModel | None) -> Choice:
        """The candidate that promises most after a training in the time that is left. A later round
        trains its model on, unless it has far more time than the earlier ones had."""
        problem, smallest = self._problem, self.smallest
        ranked = sorted(problem.shortlist, key=lambda one: -one.promise) or [Prospect(smallest)]
        alike = [one.knobs for one in ranked if one.family == ranked[0].family]
        light, heavy = map(problem.architecture, (min(alike, key=self._work), alike[0]))
        pace = timed_pace(timed, light, heavy)
        if earlier and self._left < ANEW_FROM * self._stopwatch.seconds:
            return Choice(earlier.knobs, earlier, pace)
        lost = haste(problem, pace, self._left, lengths.examples, lengths.batch_size)
        ranked.sort(key=lambda one: lost(one.knobs) - one.promise)
        knobs = next(filter(self._fits, (one.knobs for one in ranked)), smallest)
        return Choice(knobs, None, pace)

    def search_seconds(
        self, choice: Choice, lengths: Lengths, available: float, step: float, candidate: float
    ) -> tuple[float, str]:
        if choice.earlier:
            return 0, "the model trains on from its weights"
        return search_share(available, lengths.wanted * step, candidate)

    def ending(self, trials: Sequence[Trial]) -> str | None:
        return SCRATCH_LED if scratch_leads(trials) else None

    def finalists(
        self, loop: Loop, ranked: Sequence[Trial], own: Trial, count: int, standard: Standard
    ) -> list[Trial]:
        cuts = distinct(filter(_is_pretrained, ranked))
        if cuts and not (len(ranked) > 1 and scratch_leads(loop.trials)):
            return cuts[:count]
        # With no probe, a design that had no short training would have no score to record.
        if not (loop.history.header.chosen.probes and (knobs := standard())):
            return [next(filterfalse(_is_pretrained, ranked), own)]
        known = (trial for trial in (own, *ranked) if trial.knobs == knobs)
        return [next(known, None) or _probed_trial(loop, knobs)]

    def before_search(self, plan: Plan, examples: int) -> None:
        seconds = plan.allowed - (plan.search_until or plan.seconds)
        batch_size = fitted_batch_size(examples, plan.batch_size)
        self._problem.haste = haste(self._problem, plan.pace, seconds, examples, batch_size)

    def after_search(self, loop: Loop, plan: Plan) -> None:
        if not plan.start:
            notify(account(loop))

    def finalist_count(self, plan: Plan, dataset: Dataset) -> int:
        steps = wanted_examples(len(dataset.train)) / plan.batch_size
        one = Timing(plan.step_seconds, plan.finishing_seconds).for_steps(steps)
        return finalist_count(self._left, one, dataset.validation.group_count)


def wanted_steps(architecture: Architecture, examples: int, batch_size: int) -> float:
    """The steps beyond which a longer training gains little."""
    length = 1 if architecture.pretrained else SCRATCH_LENGTH
    return length * wanted_examples(examples) / batch_size


def timed_pace(timed: Timer, light: Architecture, heavy: Architecture) -> list[float]:
    """The seconds of a step, and then those of the export, each as a constant and a factor on a
    network's work. The lines go through these two networks."""
    low, high, pace = training_work(light), training_work(heavy), []
    for least, most in zip(timed(light), timed(heavy), strict=True):
        factor = max(most - least, 0) / (high - low) if high > low else 0.0
        pace += [max(0.0, most - factor * high), factor]
    return pace


def haste(
    problem: Problem, pace: Sequence[float], seconds: float, examples: int, batch_size: int
) -> Callable[[Choices], float]:
    """What the logit of a candidate's score loses where its training and export have `seconds`."""

    @cache
    def lost(architecture: Architecture | None) -> float:
        assert architecture is not None
        step, finishing = np.reshape(pace, (2, 2)) @ (1, training_work(architecture))
        steps = max(1.0, (seconds - finishing) / step)
        wanted = wanted_steps(architecture, examples, batch_size)
        gain = BY_STEPS if architecture.pretrained else BY_STEPS_FROM_SCRATCH
        lack = max(0.0, math.log(FEWEST_STEPS / steps))
        return gain * math.log1p(wanted / steps) + TOO_FEW_STEPS * lack

    return lambda knobs: lost(problem.candidate(knobs).architecture)


def search_share(available: float, full_training: float, candidate: float) -> tuple[float, str]:
    """The seconds to search, and why. A `candidate`'s steps take so many seconds."""
    spare = available - full_training
    seconds = min(max(spare, LEAST_SEARCHED * available), MOST_SEARCHED * available)
    if seconds < START_S + FEWEST_CANDIDATES * CANDIDATE_FACTOR * candidate:
        return 0, "the probes choose, since a longer training gains more in this time"
    return seconds, "short trainings can correct the probes' ranking"


def scratch_leads(trials: Sequence[Trial]) -> bool:
    """Whether a short training from scratch leads every pretrained one by its standard error. Where
    they tie, the pretrained network ends level or ahead. One that still runs is waited for."""
    scored = [trial for trial in results(trials) if not trial.probed]
    if len(scored) < 2 or _is_pretrained(best := scored[0]):
        return False
    first = next((t for t in trials if _is_pretrained(t) and not t.probed), None)
    if first and first.status == "pending":
        return False
    rival = max((trial.reward or 0.0 for trial in scored if _is_pretrained(trial)), default=0.0)
    return (best.reward or 0.0) - rival > (standard_error(best.interval) if best.interval else 0.0)


def _is_pretrained(trial: Trial) -> bool:
    return bool(architecture_of(trial).pretrained)


def finalist_count(seconds: float, full_training: float, choosers: int) -> int:
    """How many networks to train in full: as many as each get a long training, if validation has
    enough independent examples (`choosers`) to tell them apart."""
    affordable = int(seconds / (LONG_FROM * full_training))
    return max(1, min(affordable, MOST_FINALISTS)) if choosers >= FEWEST_TO_CHOOSE else 1


def record_probes(loop: Loop, chosen: Choices) -> Trial:
    """Records the `chosen` candidate with its probe's score, and returns its trial. The most
    promising ones that cost less follow, so that a run with no short trainings has a front too."""
    problem = loop.problem
    ranked = [one.knobs for one in sorted(problem.shortlist, key=lambda one: -one.promise)]
    costs, own = problem.candidate(chosen).costs, _probed_trial(loop, chosen)
    for name, share in product(main_costs(costs), FRONT_SHARES):
        cheaper = (k for k in ranked if problem.candidate(k).costs[name] <= share * costs[name])
        for knobs in islice(cheaper, 1):
            if problem.limits.admit(problem.exact_costs(knobs)):
                _probed_trial(loop, knobs)
    return own


def _probed_trial(loop: Loop, knobs: Choices) -> Trial:
    """The trial that has this candidate's probe as its score. It is recorded only once."""
    space = loop.problem.space
    assert isinstance(space, Transfer)
    known = next((trial for trial in loop.trials if trial.probed and trial.knobs == knobs), None)
    if known and known.status == "pending":  # a kill came between its two records
        loop.tell(known.number, Outcome(space.probe(knobs)))
    return known or loop.add_probed(knobs, space.probe(knobs))


def account(loop: Loop) -> str:
    """Sentences on how many of the shortlisted candidates were trained, skipped or only probed."""
    # One that the deadline cut short has no score, so it counts with those that were not tried.
    trials = [trial for trial in loop.trials if trial.status != "pending" and not trial.probed]
    listed, delta = len(loop.problem.shortlist), loop.history.header.loss_target
    tried = sum(trial.status in ("evaluated", "stopped", "scouted") for trial in trials)
    pruned, rest = sum(trial.status == "pruned" for trial in trials), listed - len(trials)
    parts = [f"Of {listed:,} candidates, {tried or 'none'} had a short training."]
    if pruned:
        risk = f", and aims to lose under {delta:.0%} of the good ones" if delta else ""
        parts.append(f"The filter skipped {pruned:,}{risk}.")
    if unusable := len(trials) - tried - pruned:
        parts.append(f"Another {unusable:,} failed or did not fit.")
    if loop.stopped == SCRATCH_LED:
        parts.append(f"The search ended early: {SCRATCH_LED}.")
    elif rest > 0:
        parts.append(f"There was no time to train the other {rest:,}, so one may be better.")
    return " ".join(parts)
