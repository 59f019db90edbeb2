"""`replay`: what other filters, deltas and taus would have done on a run's proposals."""

from collections.abc import Sequence
from itertools import product
from math import inf
from typing import NamedTuple

from hwnas.config.single_part import named_filter
from hwnas.runs.folder import Location, load_history
from hwnas.search import replay as replays
from hwnas.search.gate import Gate

DELTAS = (0.05, 0.1, 0.2, 0.3)


class Combination(NamedTuple):
    filter: str
    delta: float
    replay: replays.Replay


def replay(
    run: Location,
    filter: Sequence[str] = ("ACI", "Recall"),
    delta: Sequence[float] | None = None,
    tau: Sequence[float | str] | None = None,
    warmup: int | None = None,
    audit_rate: float | None = None,
) -> list[Combination]:
    """Every combination of the values. Without `tau` or `warmup`, the run's own hold."""
    history, combinations = load_history(run), []
    stored = history.header.settings.get("gate", {})
    gate = {**stored.get("init_args", stored), "audit_rate": audit_rate}
    gate |= {} if warmup is None else {"warmup": warmup}
    for name, threshold, risk in product(filter, tau or [gate.get("tau", "auto")], delta or DELTAS):
        made = named_filter(name, risk)
        is_too_short = made.min_warmup > (gate.get("warmup") or inf)
        if delta or risk == DELTAS[-1] or not is_too_short:  # a default that cannot run is left out
            gate["tau"] = threshold
            result = replays.replay(history, made, Gate(**gate))
            combinations.append(Combination(name, risk, result))
    return combinations
