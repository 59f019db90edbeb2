"""A stream keeps up on its board, and its margin leaves real events within reach."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.architecture import FrontEnd, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built
from hwnas.backends.cores import CORES
from hwnas.backends.program import program_of
from hwnas.data.dataset import Examples
from hwnas.data.sensors.kind import Sensors
from hwnas.data.sounds.kind import Sounds
from hwnas.objectives import Accuracy
from hwnas.pipeline.real_time import for_stream, in_real_time
from hwnas.proposers.problem import Problem
from hwnas.runs.threshold import Events
from hwnas.spaces import Edge
from hwnas.targets import Board
from hwnas.targets.catalogue import BOARDS
from hwnas.targets.streams import KeptTime, StreamTime
from hwnas.tasks import Sure
from hwnas.tasks.classify.alarms import calibrated_events
from tests.backends.firmware import lively, needs_emulator
from tests.signals.test_front_end import USUAL, card_for, kind_of

VIBRATION = FrontEnd(1000, 256, 3)


@pytest.mark.parametrize(
    ("decision_ms", "period_ms", "percent", "keeps_up"),
    [(50, 200, 35, True), (193, 300, 74.33, True), (400, 620, 74.52, False)],
)
def test_the_step_by_hand(decision_ms, period_ms, percent, keeps_up):
    time = StreamTime(USUAL, 2.0, decision_ms)  # the front end takes 2 ms of each hop of 20
    assert (time.pace.period_ms, round(time.pace.core_percent, 2)) == (period_ms, percent)
    assert (time.useful_percent <= 75) == keeps_up == ("miss short events" not in str(time.pace))
    assert "cannot keep up" in str(replace(time, frame_ms=21).pace)


@pytest.mark.parametrize(
    ("frame_ms", "decision_ms", "step", "percent", "useful"),
    [(4, 16, 8, 40, 40), (4, 96, 16, 60, 60), (14, 16, 31, 74.52, 85)],
)
def test_the_step_of_a_stream_that_keeps_its_state(frame_ms, decision_ms, step, percent, useful):
    """The last one's layers alone take too long, so it falls back on whole windows."""
    time = StreamTime(USUAL, 2.0, 400, kept=KeptTime(range(8, 25, 8), frame_ms, decision_ms))
    assert (time.step, round(time.pace.core_percent, 2)) == (step, percent)
    assert time.useful_percent == pytest.approx(useful)


def kind_with(*front_ends):
    advice = Sounds.faster_front_end
    return SimpleNamespace(
        is_stream=bool(front_ends), front_ends=front_ends, faster_front_end=advice
    )


def first_start(board, front_end):
    """The network that a build trains when it has no time to search."""
    task, (target, limits) = (
        TaskShape(front_end.row, 4),
        in_real_time(board, kind_with(front_end), None),
    )
    space = for_stream(Edge().for_front_ends(task, [front_end]), target, None)
    problem = Problem(space, Accuracy(), limits, target, task, front_end)
    return problem.architecture(next(filter(problem.is_feasible, space.ranked_starts())))


@pytest.mark.parametrize("front_end", [USUAL, VIBRATION], ids=["sound", "sensor"])
@pytest.mark.parametrize("name", ["rp2040", "nrf52840", "esp32-s3"])
def test_the_chosen_network_leaves_the_application_room(name, front_end):
    for runtime in ("auto", "tflm"):
        board = Board(name, runtime=runtime)
        pace = board.stream_time(network := first_start(board, front_end)).pace
        assert pace.core_percent <= 75 and pace.period_ms <= 340
        assert board.costs(network)["stream_percent"] == pytest.approx(pace.core_percent)


def test_a_front_end_that_is_too_slow_is_refused_unless_nothing_streams():
    dense = FrontEnd(48000, 48000, 1, 2048, 240, 40)
    with pytest.raises(HwnasError, match=r"front end alone takes \d+%.*data\.hop_ms"):
        in_real_time(Board("rp2040"), kind_with(dense), None)
    assert in_real_time(Board("rp2040"), kind_with(dense, replace(dense, hop=1920)), None)[1]
    assert not in_real_time(Board("rp2040", stream_percent=None), kind_with(dense), None)[1]
    with pytest.raises(HwnasError, match="this data is neither"):
        in_real_time(Board(stream_percent=50), kind_with(), None)


def test_a_run_that_began_without_the_cost_keeps_its_costs():
    board, begun = Board("rp2040"), SimpleNamespace(costs=["latency_ms"])
    former, limits = in_real_time(board, kind_with(USUAL), begun)
    costs = dict(board.costs(network := first_start(board, USUAL)))
    assert costs.pop("stream_percent") and costs == former.costs(network) and not limits


def emulated_percent(board, network):
    own, rng, (core, mhz, *_) = network.front_end, np.random.default_rng(0), BOARDS[board.name]
    time = board.stream_time(network)
    card = card_for(kind_of(own), network.task.input_shape, 4, Events(9, time.step, 1, 0, [], 1.0))
    samples = rng.normal(0, 900 if own.bands else 1, (1, own.samples, own.channels))
    with built(library(program_of(lively(lower(network), rng)), "model", card)) as build:
        run = build.emulated(samples.astype(np.int16 if own.bands else np.float32), core)
    cycles = run.period_instructions * CORES[core].cycles_an_instruction
    return 100 * cycles / (1000 * mhz) / time.pace.period_ms


@needs_emulator
def test_the_share_of_the_core_is_that_of_the_real_stream():
    board = Board("rp2040", runtime="c")
    board.flash = board.flash._replace(wait_cycles=0)  # the emulator has no waits
    time = board.stream_time(network := first_start(board, USUAL))
    assert time.step in time.kept.steps
    assert emulated_percent(board, network) == pytest.approx(time.pace.core_percent, rel=0.1)


def calibrated(per_hour, event_level, hours=1, time=None, misses=None):
    """A model whose lead is its last sample. The background has four bumps, from 10 to 40."""
    seconds = 3600 * hours
    recorded = np.zeros((seconds + 30, 1), np.float32)
    for start, level in ((300, 10), (seconds - 900, 40), (1500, 30), (2100, 20)):
        recorded[start : start + 30] = level + 0.5
    recorded[seconds:] = event_level
    kind = Sensors([front_end := FrontEnd(1, 5)], recorded, "a", [0], [1], quiet=[0])
    spans = [[start, 0, seconds] for start in range(0, seconds, 5)]
    spans = np.array([*spans, [seconds + 10, seconds, seconds + 30]])
    examples = Examples.of(np.zeros((len(spans), 1, 5, 1), np.int8), spans[:, 1] > 0)

    def raw_logits(windows):
        levels = windows.images()[:, 0, -1, 0].astype(np.int64)
        return np.stack([0 * levels, levels], 1)

    def run_along(batches, step):
        return raw_logits(SimpleNamespace(images=lambda: np.concatenate(batches)))

    model = SimpleNamespace(input_shape=front_end.row, raw_logits=raw_logits, run_along=run_along)
    sure = Sure(false_alarms=per_hour, misses=misses)
    return calibrated_events(model, replace(examples, spans=spans, origin=kind), 5, sure, time)


@pytest.mark.parametrize(
    ("per_hour", "margin", "alarms"), [(0, 70, 0), (1, 31, 1), (2.5, 21, 2), (99, 5, 4)]
)
def test_the_threshold_allows_the_wanted_alarms(per_hour, margin, alarms):
    found = calibrated(per_hour, event_level=100)
    assert (found.margin, found.alarms, found.hours, found.reached) == (margin, alarms, 1, 1)
    # It holds the exact Poisson interval, from tables.
    low, high = {0: [0, 3.689], 1: [0.025, 5.571], 2: [0.243, 7.224], 4: [1.090, 10.24]}[alarms]
    assert found.interval[0] <= low + 0.001 and high - 0.001 <= found.interval[1] < 1.5 * high
    rates = {point.margin: point.per_hour for point in found.curve}
    assert rates == {level: sum(bump >= level for bump in (10, 20, 30, 40)) for level in rates}
    assert [point.misses for point in found.curve] == [level > 99 for level in rates]


def test_the_threshold_never_rises_above_the_real_events():
    found = calibrated(1, event_level=25)
    assert (found.margin, found.alarms, found.reached) == (24, 2, 1) and "is not met" in str(found)
    assert calibrated(99, event_level=4).margin == 2  # where the floor of 5 is out of reach


def test_all_of_the_background_is_played():
    assert [calibrated(rate, 100, hours=3).margin for rate in (1, 0.34)] == [11, 31]


def test_misses_set_the_margin_or_limit_it():
    assert [calibrated(rate, 25, misses=0.05).margin for rate in (None, 1, 3)] == [24, 24, 11]


def test_the_events_take_the_boards_step():
    found = calibrated(1, 100, time=StreamTime(FrontEnd(1, 5), 0, 2000))
    assert found.step == 3 and "every 3,000 ms, and takes roughly 67%" in str(found)
