"""`replay`: what other filters, stoppers, deltas and taus would have done on a run's proposals."""

from collections.abc import Sequence
from itertools import product
from math import inf
from pathlib import Path

from hwnas.config.single_part import named_part
from hwnas.conformal import NoFilter
from hwnas.runs.folder import Location, load_history
from hwnas.runs.journal import History
from hwnas.search import replay as replays
from hwnas.search.gate import Gate
from hwnas.stoppers import Stopper
from hwnas.support.errors import require

FILTERS, DELTAS = ("ACI", "Recall"), (0.05, 0.1, 0.2, 0.3)
Combination = tuple[str, float | None, replays.Replay]
"""A filter's or a stopper's name, its delta, and what it would have done."""


def replay(
    run: Location,
    *,
    stopper: Sequence[str] | None = None,
    filter: Sequence[str] | None = None,
    delta: Sequence[float] | None = None,
    tau: Sequence[float | str] | None = None,
    warmup: int | None = None,
    audit_rate: float | None = None,
) -> list[Combination]:
    """Replays a fully evaluated run with every combination of the given values, and trains nothing.
    For each combination it returns the filter's or stopper's name, the delta, and a `Replay`.

    Args:
        run: A run made with --filter=NoFilter or --gate.audit_rate=1.
        stopper: Stoppers to replay instead of filters. The run needs --stopper.audit_rate=1.
        filter: Filters to replay, as names or as YAML such as '{class_path: ACI, init_args: {gamma:
            0.01}}'. Default: ACI Recall.
        delta: The values of delta to try. Default: 0.05 0.1 0.2 0.3.
        tau: The thresholds to try: rewards, auto or top. Default: the run's threshold.
        warmup: The evaluations before anything is pruned or stopped. Default: the run's warm-up, or
            else that of the filter or stopper.
        audit_rate: The probability of an audit. Default: that of the filter or stopper.
    """
    history = load_history(Path(run).expanduser())
    if stopper:
        return _with_stoppers(history, stopper, delta, tau, warmup=warmup, audit_rate=audit_rate)
    combinations: list[Combination] = []
    stored = history.header.settings.get("gate", {})
    gate = {**stored.get("init_args", stored), "audit_rate": audit_rate}
    gate |= {} if warmup is None else {"warmup": warmup}
    thresholds = tau or [gate.get("tau", "auto")]
    for name, threshold, risk in product(filter or FILTERS, thresholds, delta or DELTAS):
        made = named_part("filter", name, delta=risk)
        is_too_short = made.min_warmup > (gate.get("warmup") or inf)
        if delta or risk == DELTAS[-1] or not is_too_short:  # a default that cannot run is left out
            gate["tau"] = threshold
            combinations.append((name, risk, replays.replay(history, made, Gate(**gate))))
    return combinations


def _with_stoppers(
    history: History,
    stopper: Sequence[str],
    delta: Sequence[float] | None,
    tau: Sequence[float | str] | None,
    **others: float | None,
) -> list[Combination]:
    """Replays with no filter. `delta` and the `others` apply to the stoppers that have a delta."""
    require(
        not any(isinstance(threshold, str) for threshold in tau or ()),
        "A stopper's tau is a reward. Without --tau it is the run's, or follows the best rewards.",
    )
    combinations: list[Combination] = []
    thresholds: list[float | str | None] = [*tau] if tau else [history.header.tau]
    unused = [f"--{key}" for key, value in {"delta": delta, **others}.items() if value is not None]
    require(
        not unused or any(hasattr(named_part("stopper", name), "delta") for name in stopper),
        f"Only a stopper with a delta, such as Race, takes {' or '.join(unused)}.",
    )
    for name, threshold in product(stopper, thresholds):
        gate = Gate() if threshold is None else Gate(float(threshold))
        made: dict[float | None, Stopper] = {None: named_part("stopper", name)}
        if hasattr(made[None], "delta"):
            made = {d: named_part("stopper", name, delta=d, **others) for d in delta or DELTAS}
        for risk, one in made.items():
            combinations.append((name, risk, replays.replay(history, NoFilter(), gate, one)))
    return combinations
