import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwnas.pipeline.building import estimates
from hwnas.pipeline.building.estimates import Bounds
from hwnas.runs.events import TrainingSegment
from hwnas.search.budget import seconds_in
from hwnas.support.wording import duration
from hwnas.targets import Board


@given(st.floats(60, 20_000), st.floats(0.5, 2), st.floats(0.7, 1.4), st.floats(0, 0.8))
def test_segments_end_on_time_though_the_pace_changes(allowed, misjudged, change, when):
    guess = allowed / 200
    segments = [
        estimates.scheduled(TrainingSegment(0, [0], 0, 0, 0, 1, guess, 0), allowed, Bounds())
    ]
    while True:
        last = segments[-1]
        pace = guess * misjudged * (change if last.seconds > when * allowed else 1)
        now = last.seconds + (last.end - last.begin) * pace
        if last.is_last:
            break
        segments.append(estimates.next_segment(segments, now, allowed, Bounds()))
    assert 0.95 * allowed <= now <= allowed


@pytest.mark.parametrize(
    ("full_training", "choosers", "seconds"),
    [(900, 500, 0), (475, 500, 0), (450, 500, 100), (100, 500, 1000 / 3), (100, 149, 0)],
)
def test_a_search_gets_what_is_left_over_if_it_can_use_that(full_training, choosers, seconds):
    assert estimates.search_share(1000, full_training, 10, choosers)[0] == pytest.approx(seconds)


@given(st.integers(1, 10**6))
def test_a_printed_time_reads_back(seconds):
    assert seconds_in(duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("keys", "runtime"),
    [({}, "c"), ({"name": "esp32-s3"}, "tflm"), ({"kernels": "reference"}, "tflm")],
)
def test_the_best_runtime(keys, runtime):
    assert Board(**keys, runtime="auto").back_end().runtime == runtime
