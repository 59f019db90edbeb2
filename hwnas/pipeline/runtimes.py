"""What a model costs on its board under each runtime that the board can run."""

import math
from contextlib import suppress
from typing import cast

from hwnas.architecture import Architecture
from hwnas.config.objects import is_parsable, made_again
from hwnas.runs.assessment import Runtimes
from hwnas.runs.events import Header
from hwnas.support.errors import HwnasError
from hwnas.targets import Board, Target
from hwnas.targets.streams import STREAM_COST
from hwnas.trials.limits import Limits
from hwnas.trials.trial import Costs


def runtimes_of(
    target: Target, architecture: Architecture, costs: Costs, limits: Costs, asked: Costs | None
) -> Runtimes:
    """The target's own runtime comes first, with these `costs` and `limits`. `asked` are the limits
    that the user set, which hold for any runtime. A target that is no device has none."""
    if not target.is_device:
        return {}
    limits = {name: limit for name, limit in limits.items() if math.isfinite(limit)}
    if isinstance(target, Board) and target.stream_percent and STREAM_COST in costs:
        limits = {STREAM_COST: target.stream_percent} | limits
    found = {str(target.back_end().runtime): {"costs": costs, "limits": limits}}
    if other := target.with_other_runtime():
        with suppress(HwnasError):
            untimed = () if other.time_range else ("latency_ms", STREAM_COST)
            theirs = {k: v for k, v in other.costs(architecture).items() if k not in untimed}
            room = limits | Limits(other.limits).tightened(asked)
            room = {name: room[name] for name in limits if name in theirs}
            found[other.back_end().runtime] = {"costs": theirs, "limits": room}
    return found


def stored_target(header: Header) -> Target | None:
    """The search's target, made without the parser, which would load torch. None for a user's own,
    and for one whose files or extra are gone."""
    if spec := header.settings.get("target"):
        with suppress(HwnasError, TypeError):
            if is_parsable(spec := {"init_args": {}, **spec}):
                return cast(Target, made_again(spec)).within(header.settings.get("limits") or {})
    return None
