"""Limits a search on sounds or sensors to the networks whose stream keeps up on the board."""

from copy import copy
from pathlib import Path

from hwnas.data.kinds import InputKind
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.events import Header
from hwnas.spaces.base import NetworkSpace
from hwnas.spaces.signal import Signal
from hwnas.support.errors import require
from hwnas.targets import Board, Target
from hwnas.targets.streams import STREAM_COST, USUAL_PERCENT
from hwnas.trials.limits import Limits

KEEPS_STATE_FROM_HZ = 500  # a slower stream is light anyway, and unpadded layers cost accuracy
_OTHER_REMEDIES = (
    "choose a faster board, or raise target.stream_percent. For firmware that only classifies "
    "single windows, give --target.stream_percent=null."
)
STREAM_ADVICE = (
    f"Its stream would not keep up. Raise data.window_ms, lower data.rate, {_OTHER_REMEDIES}"
)


def for_stream(space: NetworkSpace, target: Target, earlier: Path | None) -> NetworkSpace:
    """The space in the form whose stream keeps its layers' state, where the target's stream would
    use that. A run from an `earlier` model takes that model's form, so that its weights fit."""
    if not isinstance(space, Signal):
        return space
    if earlier:
        keeps_state = QuantizedModel.load(earlier).architecture.blocks[0].padding == "valid_width"
    else:
        in_c = isinstance(target, Board) and target.runtime == "c" and bool(target.stream_percent)
        keeps_state = in_c and space.rate >= KEEPS_STATE_FROM_HZ
    return space.for_kept_state() if keeps_state else space


def in_real_time(target: Target, kind: InputKind, begun: Header | None) -> tuple[Target, Limits]:
    """The target that prices the search, and its limit on a stream. A run that has `begun` without
    that cost goes on without it."""
    if not isinstance(target, Board) or target.stream_percent is None:
        return target, Limits()
    if not kind.is_stream:
        require(
            target.stream_percent == USUAL_PERCENT,
            "target.stream_percent is for a stream of sounds or sensors, and this data is neither.",
        )
        return target, Limits()
    if begun and STREAM_COST not in begun.costs:
        former = copy(target)
        former.stream_percent = None
        return former, Limits()
    least = min(target.front_end_time(one).useful_percent for one in kind.front_ends)
    require(
        least < target.stream_percent,
        f"On the {target.board_name} board, the front end alone takes {least:,.0f}% of the core, "
        f"and a stream may take {target.stream_percent:g}%. {kind.faster_front_end}, "
        f"{_OTHER_REMEDIES}",
    )
    return target, Limits({STREAM_COST: target.stream_percent})
