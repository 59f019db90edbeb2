"""The arithmetic of a plan: what each step costs, and what more time is worth."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hwnas.architecture import Architecture
from hwnas.architecture.graph import is_frozen, lower, macs
from hwnas.backends.c.toolchain import host_processes
from hwnas.backends.tflm.backend import sample_size
from hwnas.runs.assessment import MAX_DISTORTED, MAX_EXAMINED
from hwnas.runs.events import TrainingSegment
from hwnas.training.compensation import examples_wanted
from hwnas.training.rounding import RANGE_BATCH_SIZE, RANGE_BATCHES, Effort
from hwnas.training.timing import Inference

# A network is worth its size only if it sees this many examples, where the data has a thousand.
WANTED_EXAMPLES, DATA_EXPONENT = 60_000, 0.7
LONG_FROM = 3  # times those, a network that learns slowly has caught up
FEWEST_CANDIDATES, FEWEST_TO_CHOOSE, MOST_SEARCHED = 8, 150, 1 / 3
FIRST_SEGMENT_S, SEGMENT_S, LAST_SEGMENT_SHARE, SEGMENT_SHARE = 8.0, 30.0, 0.025, 0.5
FEWEST_TUNING_STEPS = 200  # of a model that trains on
FEWEST_EPOCHS = 50  # so that a whole number of them can meet the time
RETIMED_AT = 1 / 3  # of the training
TUNING_SHARE, TUNING_SLOWDOWN = 0.02, 2.0
EXPORT_S, CONDITIONS, MAX_EXPORTED = 6.0, 6, 10_000
# What an example costs in each step of the rounding, in float passes. The last is for each tensor.
OBSERVING, JUDGING, REFITTING, SEARCHING = 2.0, 11.0, 3.0, 0.8
SOLVING_S_AN_INPUT = 3e-4
C_S_A_MAC, INTERPRETER_S_A_MAC = 0.3e-9, 1.2e-9  # on this machine, to verify
C_S_AN_OUTPUT, LOADING_S_AN_INPUT = 1e-8, 6e-8  # a value of any layer; one that the loader makes
ACTIVATION_MACS, INPUT_MACS = 100, 300  # what moving or augmenting a value costs in training
FROZEN = 0.25  # of the work of a layer that learns


@dataclass(frozen=True)
class Sizes:
    """The sizes of the splits. With a teacher, the model need not judge the training labels."""

    train: int
    validation: int
    test: int
    is_taught: bool
    runs_in_c: bool


@dataclass(frozen=True)
class Bounds:
    """The fewest and the most epochs that a training may have."""

    fewest: int = 1
    most: int = sys.maxsize


def wanted_examples(train: int) -> float:
    return float(WANTED_EXAMPLES * (train / 1000) ** DATA_EXPONENT)


def training_work(architecture: Architecture) -> float:
    """A measure of work in which a training step's time is about a straight line."""
    own = (
        (op.macs + ACTIVATION_MACS * op.shape.elements)
        * (FROZEN if is_frozen(architecture, op) else 1)
        for op in lower(architecture)
    )
    return sum(own) + INPUT_MACS * architecture.task.input_shape.elements


def finishing_seconds(architecture: Architecture, speed: Inference, sizes: Sizes) -> float:
    """The time to round the winner, score and assess it, export it and report."""
    graph, exported = lower(architecture), min(sizes.test, MAX_EXPORTED)
    observed, judged, searched = (min(RANGE_BATCH_SIZE * n, sizes.train) for n in Effort.of(graph))
    refitted = min(max(map(examples_wanted, graph)), RANGE_BATCHES * RANGE_BATCH_SIZE)
    rounding = OBSERVING * observed + JUDGING * judged + REFITTING * refitted
    in_float = (
        rounding + SEARCHING * len(graph) * searched + sizes.validation + sizes.test + exported
    )
    solving = SOLVING_S_AN_INPUT * sum(op.weights // op.shape.channels for op in graph)
    examined = 0 if sizes.is_taught else min(sizes.train, MAX_EXAMINED) + sizes.validation
    assessed = sizes.test + CONDITIONS * min(sizes.test, MAX_DISTORTED) + examined
    in_integers = 2 * sizes.validation + assessed + exported
    interpreted = min(exported, sample_size(macs(architecture))) if sizes.runs_in_c else exported
    in_c = macs(architecture) * C_S_A_MAC + C_S_AN_OUTPUT * sum(op.shape.elements for op in graph)
    verifying = in_c * exported / host_processes(exported)
    verifying += macs(architecture) * interpreted * INTERPRETER_S_A_MAC
    loading = (sizes.test + exported) * LOADING_S_AN_INPUT * architecture.task.input_shape.elements
    passes = in_float * speed.in_float + in_integers * speed.in_integers
    return EXPORT_S + solving + loading + passes + verifying


def search_share(
    available: float, full_training: float, candidate: float, choosers: int
) -> tuple[float, str]:
    """The seconds to search, and why. Good shapes differ by a point or two, which is what half the
    training is worth. So a search gets only the time that is left over by a `full_training` of the
    start, and one of what it finds. `choosers` are the independent examples that would score each
    `candidate`."""
    if choosers < FEWEST_TO_CHOOSE:
        return 0, f"validation has too few independent examples ({choosers}) to judge one"
    seconds = min(available - 2 * full_training, MOST_SEARCHED * available)
    if seconds < FEWEST_CANDIDATES * candidate:
        return 0, "a longer training gains more in this time"
    return seconds, "two full trainings leave time over"


def decay_share(epochs: int, inherited_epochs: float) -> float:
    """The share of the usual weight decay that lets a short training keep what it inherited."""
    return float((epochs / (epochs + inherited_epochs)) ** 1.5)


def rate_share(epochs: int, inherited_epochs: float) -> float:
    """The share of the usual learning rate whose noise a short training can settle again."""
    return math.sqrt(epochs / (epochs + inherited_epochs))


def steps_between_pauses(steps: float, pass_steps: int) -> int:
    """The steps of an epoch: a pass over the data, or less where there is time for few passes."""
    return max(min(pass_steps, round(steps / FEWEST_EPOCHS)), min(pass_steps, 4))


def is_time_to_retime(segments: Sequence[TrainingSegment], now: float, allowed: float) -> bool:
    """Whether to time the export once more, while the schedule can still use the result. Another
    program may have been busy during the first timing."""
    began = segments[0].seconds
    return segments[-1].seconds < began + RETIMED_AT * (allowed - began) <= now


def next_segment(
    segments: Sequence[TrainingSegment],
    now: float,
    allowed: float,
    bounds: Bounds,
    finishing: float = math.inf,
) -> TrainingSegment:
    """The segment after these. The last one's pace moves the estimate by as much as it lasted. A
    new estimate for `finishing` counts if it is lower, since a disturbance only ever adds time."""
    last = segments[-1]
    took = now - last.seconds
    # The first segment's pace includes the start-up, so the second's replaces it.
    weight = 1.0 if len(segments) <= 2 else min(0.5, took / (2 * SEGMENT_S))
    pace = (1 - weight) * last.epoch_seconds + weight * took / (last.end - last.begin)
    least = min(last.finishing_seconds, finishing)
    segment = replace(
        last, seconds=now, begin=last.end, epoch_seconds=pace, finishing_seconds=least
    )
    return scheduled(segment, allowed, bounds)


def scheduled(segment: TrainingSegment, allowed: float, bounds: Bounds) -> TrainingSegment:
    """The segment with the epochs that fill the time, and an end in time to correct them."""
    pace, begin = segment.epoch_seconds, segment.begin
    left = (allowed - segment.seconds - segment.finishing_seconds) * (1 - TUNING_SHARE)
    epochs = max(begin + 1, bounds.fewest, min(begin + int(left / pace), bounds.most))
    left = (epochs - begin) * pace
    seconds = min(SEGMENT_S if begin else FIRST_SEGMENT_S, SEGMENT_SHARE * left)
    is_last = left <= max(LAST_SEGMENT_SHARE * allowed, 2 * pace)
    end = epochs if is_last else begin + max(1, round(seconds / pace))
    return replace(segment, end=end, epochs=epochs)


def tuning_epochs(segment: TrainingSegment) -> int:
    return max(1, round(TUNING_SHARE * segment.epochs / TUNING_SLOWDOWN))
