"""`replay`: what other filters, stoppers, deltas and taus would have done on a run's proposals."""

from collections.abc import Sequence
from itertools import product
from math import inf
from typing import NamedTuple

from hwnas.config.single_part import named_part
from hwnas.conformal import NoFilter
from hwnas.runs.folder import Location, load_history
from hwnas.search import replay as replays
from hwnas.search.gate import Gate
from hwnas.stoppers import Stopper
from hwnas.support.errors import require

DELTAS = (0.05, 0.1, 0.2, 0.3)


class Combination(NamedTuple):
    part: str
    delta: float | None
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
        made = named_part("filter", name, delta=risk)
        is_too_short = made.min_warmup > (gate.get("warmup") or inf)
        if delta or risk == DELTAS[-1] or not is_too_short:  # a default that cannot run is left out
            gate["tau"] = threshold
            result = replays.replay(history, made, Gate(**gate))
            combinations.append(Combination(name, risk, result))
    return combinations


def replay_stoppers(
    run: Location,
    stopper: Sequence[str],
    delta: Sequence[float] | None = None,
    tau: Sequence[float | str] | None = None,
    warmup: int | None = None,
    audit_rate: float | None = None,
) -> list[Combination]:
    """Likewise, with no filter. The other values apply to the stoppers that have a delta."""
    require(
        not any(isinstance(threshold, str) for threshold in tau or ()),
        "A stopper's tau is a reward. Without --tau it is the run's, or follows the best rewards.",
    )
    history, combinations = load_history(run), []
    thresholds: list[float | str | None] = [*tau] if tau else [history.header.tau]
    given = {"delta": delta, "warmup": warmup, "audit_rate": audit_rate}
    unused = [f"--{key}" for key, value in given.items() if value is not None]
    require(
        not unused or any(hasattr(named_part("stopper", name), "delta") for name in stopper),
        f"Only a stopper with a delta, such as Race, takes {' or '.join(unused)}.",
    )
    for name, threshold in product(stopper, thresholds):
        gate = Gate() if threshold is None else Gate(float(threshold))
        made: dict[float | None, Stopper] = {None: named_part("stopper", name)}
        if hasattr(made[None], "delta"):
            others = {"warmup": warmup, "audit_rate": audit_rate}
            made = {d: named_part("stopper", name, delta=d, **others) for d in delta or DELTAS}
        for risk, one in made.items():
            result = replays.replay(history, NoFilter(), gate, one)
            combinations.append(Combination(name, risk, result))
    return combinations
