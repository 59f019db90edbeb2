"""Calibrates a classifier on other data, which may have only its events or only its quiet."""

from dataclasses import replace

import numpy as np

from hwnas.runs.threshold import Events, Threshold
from hwnas.support.errors import require
from hwnas.tasks.calibration import USUAL_FALSE_ALARMS, Calibration, Sure
from hwnas.tasks.classify.alarms import calibrated_events
from hwnas.tasks.classify.sureness import LEAST_ODDS, margin_at, sure_margin


def recalibrated(was: Threshold, calibration: Calibration, sure: Sure) -> Threshold:
    """What the data cannot calibrate stays as it `was`."""
    model, examples, found = calibration.model, calibration.examples, was
    if np.isin(examples.labels, examples.kind.quiet).all():
        require(
            (sure.error, sure.confidence) == (was.wanted_error, was.confidence),
            "sure.error and sure.confidence cannot act: the promise rests on quiet recordings, "
            "which only set the false alarms. Calibrate on data with the other classes too.",
        )
    else:
        present = np.unique(examples.labels)
        require(
            len(present) > 1,
            f"A margin from '{model.classes[present[0]]}' alone would say nothing of the other "
            "classes. Calibrate on data with the classes that the device will meet.",
        )
        found = sure_margin(model, examples, sure, calibration.choices, calibration.is_held_out)
        found = replace(found, known_sources=calibration.has_known_sources, is_new=True)
    return replace(found, events=was.events and _events(was.events, calibration, sure))


def _events(was: Events, calibration: Calibration, sure: Sure) -> Events | None:
    """Less background than before does not replace it."""
    model, examples, time = calibration.model, calibration.examples, calibration.stream_time
    wanted = USUAL_FALSE_ALARMS if sure.false_alarms is None else sure.false_alarms
    is_quiet = np.isin(examples.labels, examples.kind.quiet)
    require(
        was.peaks or not is_quiet.all(),
        "This run keeps no record of its real events, so a higher margin might miss them all. Add "
        "examples of the events to the data.",
    )
    require(
        is_quiet.any() or wanted == was.per_hour,
        "sure.false_alarms cannot act: this data has no quiet class, such as background or idle.",
    )
    floor = margin_at(LEAST_ODDS, model)
    found = calibrated_events(model, examples, floor, wanted, time, earlier=was)
    assert found is not None
    is_same = (found.step, found.per_hour) == (was.step, was.per_hour)
    if (
        is_same
        and found.hours < was.hours
        and found.lacks_background
        and found.margin <= was.margin
    ):
        return replace(was, pace=found.pace)
    return replace(found, is_new=True)
