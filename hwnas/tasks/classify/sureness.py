"""When a model's answer counts as sure."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.conformal.selective import (
    bounded_threshold,
    highest_reached,
    least_examples,
    observed_threshold,
    reachable,
)
from hwnas.data.dataset import Examples
from hwnas.events import notify
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import rounded_up
from hwnas.runs.threshold import NEVER, Basis, Events, Threshold
from hwnas.support.errors import HwnasError, require
from hwnas.support.seeding import generator
from hwnas.support.wording import duration
from hwnas.tasks.calibration import Calibration, Sure
from hwnas.tasks.classify.alarms import calibrated_events
from hwnas.tasks.classify.answers import margins
from hwnas.tasks.classify.merging import are_right

LEAST_ODDS = 3.0  # or a model that is seldom wrong would be sure of blank frames too
FEWEST_INDEPENDENT = 15  # examples. A bound from fewer says too little to choose a margin by
HARDLY_ANY = 0.1  # of the answers


def calibrated(calibration: Calibration, sure: Sure) -> Threshold:
    """The margin of a sure answer, and for a stream that of an event."""
    model, examples = calibration.model, calibration.examples
    threshold = sure_margin(model, examples, sure, calibration.choices, calibration.is_held_out)
    events = _events(calibration, sure)
    return replace(threshold, events=events, known_sources=calibration.has_known_sources)


def sure_margin(
    model: QuantizedModel, examples: Examples, sure: Sure, choices: int, held_out: bool
) -> Threshold:
    """Calibrates the margin of a sure answer. The examples have chosen among `choices` models,
    which therefore share the risk. They are `held_out` if they chose nothing else."""
    risk = (1 - sure.confidence) / choices
    needed, floor = least_examples(sure.error, risk), margin_at(LEAST_ODDS, model)
    is_clean = examples.is_clean
    counts = _one_of_each_group(examples) & is_clean
    logits, count = model.raw_logits(examples), int(counts.sum())
    leads, wrong = margins(logits), ~are_right(logits.argmax(1), examples)
    basis: Basis = "held_out" if held_out and not examples.kind.is_quiet_made_up else "validation"
    if count < min(needed, FEWEST_INDEPENDENT):
        used = is_clean if count else ~is_clean
        margin = _margin_without_bound(model, leads[used], wrong[used], sure.error)
        bound, basis = 1.0, "too_few"
    else:
        margin, bound = bounded_threshold(leads[counts], wrong[counts], floor, sure.error, risk)
    return Threshold(
        margin,
        error=sure.error if bound <= sure.error else rounded_up(bound, 2),
        confidence=sure.confidence,
        basis=basis,
        examples=count,
        needed=needed,
        wanted_error=sure.error,
    )


def _margin_without_bound(
    model: QuantizedModel, leads: NDArray[np.int64], wrong: NDArray[np.bool_], error: float
) -> int:
    """A margin from too few independent examples for a bound. They may be easier than later ones,
    so the model's own odds must also fit the error, as far as its usual answers stay sure."""
    least = max(
        reachable(margin_at(LEAST_ODDS, model), leads),
        min(margin_at((1 - error) / error, model), highest_reached(leads, 0.5) // 2),
    )
    return observed_threshold(leads, wrong, least, error)


def _events(calibration: Calibration, sure: Sure) -> Events | None:
    if not calibration.examples.kind.is_stream:
        return None
    model, time = calibration.model, calibration.stream_time
    return calibrated_events(model, calibration.examples, margin_at(LEAST_ODDS, model), sure, time)


def revised(stored: Assessment, calibration: Calibration, changes: Mapping[str, Any]) -> Threshold:
    """A training's threshold, after `changes` to `sure` and for today's target."""
    threshold, sure = Threshold.from_data(stored.threshold), Sure(**stored.sure)
    if stored.is_outdated:
        threshold = _made_usable(threshold, stored.details["answers"], calibration, sure)
    if changes:
        _tell_effect(threshold, found := calibrated(calibration, replace(sure, **changes)))
        return found
    if threshold.events and calibration.is_retargeted:
        return replace(threshold, events=_events(calibration, sure))
    return threshold


def _made_usable(
    threshold: Threshold, answers: list[list[int]], calibration: Calibration, sure: Sure
) -> Threshold:
    """Releases up to 0.5.0 could store margins that hardly anything reaches, and a stream that
    cannot keep up. These are calibrated again, as far as the data is still there."""
    levels, reaching, _ = np.array(answers).T
    leads = np.repeat(levels, np.diff(reaching, prepend=0))
    if np.mean(leads >= threshold.margin) < HARDLY_ANY:
        with suppress(HwnasError):
            return calibrated(calibration, sure)
        margin = reachable(margin_at(LEAST_ODDS, calibration.model), leads)
        notify(f"Without the run's data, the margin is {margin}, with no guarantee.")
        return replace(threshold, margin=margin, error=1.0, basis="too_few")
    with suppress(HwnasError):
        if threshold.events:
            return replace(threshold, events=_events(calibration, sure))
    return threshold


def _tell_effect(stored: Threshold, found: Threshold) -> None:
    """Says what the keys of `sure` did, and refuses a rate of false alarms that can do nothing."""
    if found == stored:
        notify(f"The keys of sure are those of the training, so the margin is {found.margin}.")
        return
    notify(f"The margin of a sure answer {_change(stored.margin, found.margin)}. {found}")
    was, now = stored.events, found.events
    if was and now and (was.per_hour, was.wanted_misses) != (now.per_hour, now.wanted_misses):
        could_act = now.hours and not (was.lacks_background and now.lacks_background)
        require(
            could_act or was.margin != now.margin or was.wanted_misses != now.wanted_misses,
            f"sure.false_alarms={now.per_hour:g} cannot act: the validation split has "
            f"{duration(3600 * now.hours)} of background, too little to tell it from "
            f"{was.per_hour:g} an hour. Give more to hwnas evaluate --calibrate, or choose the "
            "margin by sure.misses.",
        )
        change = _change(was.margin, now.margin)
        notify(f"The margin of an event, in a long recording, {change}. {now.alarm_text()}")


def _change(before: int, after: int) -> str:
    return f"stays {after}" if before == after else f"goes from {before} to {after}"


def margin_at(odds: float, model: QuantizedModel) -> int:
    """The margin from which the model gives its answer these odds against the next class."""
    return min(NEVER, math.ceil(math.log(odds) / model.output.scale))


def _one_of_each_group(examples: Examples) -> NDArray[np.bool_]:
    """Marks a random example of each group. A speaker's first is nearly always of class 0."""
    groups, chosen = examples.group_numbers, np.zeros(len(examples), bool)
    order = generator(0, "sure").permutation(len(groups))
    chosen[order[np.unique(groups[order], return_index=True)[1]]] = True
    return chosen
