from dataclasses import replace

import pytest

from hwnas.architecture import Backbone, Block, Shape, TaskShape
from hwnas.pipeline.building.fine_tuning import finalist_count, scratch_leads, search_share
from hwnas.spaces import Edge
from hwnas.spaces.transfer import Transfer
from hwnas.trials.trial import Trial

TASK = TaskShape(Shape(96, 96, 3), 4)
BLOCKS = Block("plain", 8, stride=2), *[Block("inverted", 16, inner=96)] * 2


def space_of(frame=None, **keys):
    scratch = Edge(widths=[[8], [16]], stem_widths=[4], **keys).for_task(TASK, True)
    return Transfer(scratch, [Backbone("net", "net#0", BLOCKS)], TASK, frame)


def shortlist(space, fits=lambda leaf: True):
    return sorted(space.shortlist(fits), key=lambda one: -one.promise)


@pytest.mark.parametrize(("tiny", "source"), [(0.35, "scratch"), (0.18, "net")])
def test_a_tiny_network_that_beats_the_probes_puts_those_from_scratch_first(tiny, source):
    (space := space_of()).probes = {"net 96 3": 0.18, "scratch": tiny}
    assert shortlist(space)[0].knobs["source"] == source


def test_of_cuts_whose_probes_tie_more_work_promises_more_than_more_pixels():
    wide = tuple(replace(block, channels=8 * block.channels) for block in BLOCKS)
    sources = [Backbone("slim", "slim#0", BLOCKS), Backbone("wide", "wide#0", wide)]
    space = Transfer(space_of().scratch, sources, TASK)
    space.probes = {"slim 96 3": 0.5, "wide 64 3": 0.5}
    cuts = [[*one.knobs.values()][:4] for one in shortlist(space)]
    assert cuts.index(["wide", 64, 3, 1.0]) < cuts.index(["slim", 96, 3, 1.0])


def test_a_resolution_with_no_probe_gets_a_guess_that_falls_with_it():
    (space := space_of()).probes = {"net 96 3": 0.5}
    scores = [space.probe({"source": "net", "resolution": r, "blocks": 3}) for r in (48, 96, 128)]
    assert scores == pytest.approx([1 / (1 + 2**0.7), 0.5, 1 / (1 + 0.75**0.2)], abs=1e-4)


def test_given_resolutions_and_bits_hold_for_the_cuts_too():
    def cuts(fits, **keys):
        found = (one.knobs for one in shortlist(space_of(**keys), fits) if one.family == "net")
        return {(knobs["resolution"], knobs["low_bits"]) for knobs in found}

    assert cuts(lambda leaf: leaf.get("low_bits"), resolutions=[48]) == {(48, 0.15)}
    assert cuts(lambda leaf: leaf.get("low_bits"), bits=[8]) == set()
    assert cuts(lambda leaf: True, resolutions=[48, 64], bits=[4]) == {(48, 1), (64, 1)}


def test_no_cut_reads_more_than_the_camera_gives_and_an_earlier_model_keeps_its_size(monkeypatch):
    assert space_of((160, 90)).next_knob({"source": "net"}).values == (32, 48, 64, 80)
    monkeypatch.setattr(Backbone, "resolution", 24)
    assert space_of().next_knob({"source": "net"}).values[:2] == (24, 32)


def test_no_network_from_scratch_reads_more_than_the_camera_gives_unless_it_is_asked_to():
    def sides(frame, **keys):
        return Edge(**keys).for_task(TASK, True).for_frame(frame).next_knob({}).values

    assert (sides((160, 50)), sides((8, 8))) == ((16, 24, 32, 48), (16,))
    assert sides((160, 50), resolutions=[96]) == (96,)


def test_a_search_takes_a_quarter_to_a_half_of_the_time_if_four_candidates_fit():
    cases = (1000, 100, 5), (1000, 600, 5), (1000, 900, 5), (1000, 100, 99)
    assert [search_share(*case)[0] for case in cases] == pytest.approx([500, 400, 250, 0])


@pytest.mark.parametrize(
    ("scores", "leads"),
    [
        ("cut:0.3 scratch:0.5", True),
        ("cut:0.47 scratch:0.5", False),  # within a standard error of 0.05
        ("scratch:0.5 cut:0.47", False),
        ("scratch:0.5 cut:0.44", True),
        ("cut:0.3 scratch:0.5 cut:0.6", False),
        ("scratch:0.5", False),
        ("scratch:0.5 scratch:0.4", True),
        ("scratch:0.5 cut: scratch:0.4", False),
        ("cut: scratch:0.5 cut:0.3", False),
    ],
)
def test_scratch_leads_once_it_has_beaten_each_cut_by_a_standard_error(scores, leads):
    trials, cut = [], Backbone("net", "net#0", BLOCKS).architecture(TASK)
    for number, (kind, score) in enumerate(word.split(":") for word in scores.split()):
        network = cut if kind == "cut" else replace(cut, pretrained=None)
        trials.append(trial := Trial(number, {}, {}, "pending", str(number), architecture=network))
        if score:
            trial.status, trial.reward = "evaluated", float(score)
            trial.interval = trial.reward - 0.098, trial.reward + 0.098
    assert scratch_leads(trials) is leads


def test_more_finalists_need_both_time_and_validation_examples():
    cases = (500, 100, 200), (650, 100, 200), (5000, 100, 200), (5000, 100, 100)
    assert [finalist_count(*case) for case in cases] == [1, 2, 3, 1]
