"""Calibrates a classifier on other data, which may have only its events or only its quiet."""

from dataclasses import replace

import numpy as np

from hwnas.runs.threshold import Events, Threshold
from hwnas.support.errors import require
from hwnas.support.wording import counted, duration
from hwnas.tasks.calibration import Calibration, Sure
from hwnas.tasks.classify.alarms import calibrated_events, wanted_rate
from hwnas.tasks.classify.sureness import FEWEST_INDEPENDENT, LEAST_ODDS, margin_at, sure_margin


def recalibrated(was: Threshold, calibration: Calibration, sure: Sure) -> Threshold:
    """What the data cannot calibrate stays as it `was`."""
    model, examples, found = calibration.model, calibration.examples, was
    is_quiet = np.isin(examples.labels, examples.kind.quiet)
    is_same_risk = (sure.error, sure.confidence) == (was.wanted_error, was.confidence)
    if is_quiet.all():
        require(
            is_same_risk,
            "sure.error and sure.confidence cannot act: quiet recordings only set the false "
            "alarms. Calibrate on data with the other classes too.",
        )
    else:
        present = np.unique(examples.labels)
        require(
            len(present) > 1,
            f"A margin from '{model.classes[present[0]]}' alone would say nothing of the other "
            "classes. Calibrate on data with the classes that the device will meet.",
        )
        new = sure_margin(model, examples, sure, calibration.choices, calibration.is_held_out)
        if new.basis == "too_few" and was.is_guaranteed:
            require(
                is_quiet.any() and is_same_risk,
                f"This data has {counted(new.examples, 'independent example')}, too few for a "
                f"guarantee, which takes {new.needed:,}. The model keeps the one that it has.",
            )
        else:
            sources, absent = calibration.has_known_sources, len(model.classes) - len(present)
            found = replace(new, known_sources=sources, is_new=True, absent=absent)
    return replace(found, events=was.events and _events(was.events, calibration, sure))


def _events(was: Events, calibration: Calibration, sure: Sure) -> Events:
    """Less background than before never lowers the margin, and a few events replace no more."""
    model, examples, time = calibration.model, calibration.examples, calibration.stream_time
    wanted, is_quiet = wanted_rate(sure), np.isin(examples.labels, examples.kind.quiet)
    is_same = (wanted, sure.misses) == (was.per_hour, was.wanted_misses)
    require(
        was.peaks or not is_quiet.all(),
        "This run keeps no record of its real events, so a higher margin might miss them all. Add "
        "examples of the events to the data.",
    )
    require(
        is_quiet.any() or is_same or not (wanted or was.hours),
        f"sure.{'false_alarms' if sure.misses == was.wanted_misses else 'misses'} cannot act: this "
        "data has no quiet class, such as background or idle, to count false alarms on.",
    )
    if (~is_quiet).sum() < min(len(was.peaks), FEWEST_INDEPENDENT):
        examples = examples.subset(is_quiet)
    floor = margin_at(LEAST_ODDS, model)
    found = calibrated_events(model, examples, floor, sure, time, earlier=was)
    found = replace(found, is_made_up=was.is_made_up and not found.hours)
    if found.hours and sure.misses is not None and not wanted:  # the real events alone set it
        return replace(found, is_new=True)
    knows_less = found.hours < was.hours and found.lacks_background
    if not knows_less or (found.hours and found.margin > was.margin):
        return replace(found, is_new=bool(len(examples)) or was.is_new)
    require(
        is_same,
        f"sure.false_alarms={wanted:g} cannot act: this data has {duration(3600 * found.hours)} of "
        f"background, and the margin rests on {duration(3600 * was.hours)}. Record more.",
    )
    if found.step == was.step:
        return replace(was, pace=found.pace)
    found = calibrated_events(model, examples, floor, sure, time, earlier=was, margin=was.margin)
    return replace(found, is_new=True)
