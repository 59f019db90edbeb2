"""Sorts the runs of a comparison into problems, methods and seeds, and lists them."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwnas.reports.record import has_searched
from hwnas.runs.journal import History
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Summary, summarize

SEED_KEYS = ("seed_everything", "seed", "proxy.seed")
NO_SEARCH = "no search"
METHOD_PARTS = ("filter", "proposer", "gate", "stopper")
COLUMNS = (
    "run", "method", "delta", "tau", "seed", "stalled", "proposed", "evaluated", "prune_rate",
    "coverage", "coverage_count", "best_reward", "score", "best_score", "low", "high", "problem",
)  # fmt: skip


@dataclass(frozen=True)
class Entry:
    """One run of the comparison. `family` names its method but for the value of tau."""

    name: str
    history: History
    summary: Summary
    problem: str
    method: str
    family: str

    @property
    def delta(self) -> float | None:
        return None if self.method == NO_SEARCH else self.history.header.delta

    @property
    def fixed_tau(self) -> float | None:
        """The threshold where one was given, and a filter uses it."""
        return None if self.delta is None else self.history.header.tau

    @property
    def target(self) -> float | None:
        return None if self.delta is None else round(1 - self.delta, 9)

    @property
    def aims_at_coverage(self) -> bool:
        return bool(self.history.header.coverage_target) and self.summary.coverage is not None

    @property
    def best_reward(self) -> float | None:
        return self.summary.best.reward if self.summary.best else None


def _labels(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Names each run by the values in which the runs differ. A class's own keys count only against
    runs of the same class, and a part's label leaves out the keys that its class implies."""

    def differs(key: str, own: Mapping[str, Any]) -> bool:
        part = key.partition(".")[0]
        peers = [s for s in settings if part == key or s.get(part) == own.get(part)]
        return len({json.dumps(peer.get(key)) for peer in peers}) > 1

    def shown(key: str, value: object) -> str:
        if key.endswith("path") and value:
            folders = [Path(other[key]).absolute().parent for other in settings if other.get(key)]
            value = os.path.relpath(str(value), os.path.commonpath(folders))
        return f"{key}={value}" if "." in key or not isinstance(value, str) else value

    return [", ".join(shown(k, v) for k, v in own.items() if differs(k, own)) for own in settings]


def grouped_runs(histories: Mapping[str, History]) -> list[Entry]:
    problems, methods = [], list[dict[str, Any] | None]()
    for history in histories.values():
        settings = flat_settings(history.header.settings)
        kept = {k: v for k, v in settings.items() if k not in (*SEED_KEYS, "filter.delta")}
        method = {k: v for k, v in kept.items() if k.partition(".")[0] in METHOD_PARTS}
        problems.append({k: v for k, v in kept.items() if k not in method})
        methods.append(method if has_searched(history) else None)
    problem_labels, names = _labels(problems), {}
    for label in set(problem_labels):  # each problem may have its own tau, say
        members = {
            i: keys
            for i, keys in enumerate(methods)
            if keys is not None and problem_labels[i] == label
        }
        whole = _labels([*members.values()])
        but_tau = _labels([{**keys, "gate.tau": None} for keys in members.values()])
        for index, *texts in zip(members, whole, but_tau, strict=True):
            names[index] = [text or str(members[index].get("filter", "all runs")) for text in texts]
    return [
        Entry(name, h, summarize(h), problem_labels[i], *names.get(i, [NO_SEARCH] * 2))
        for i, (name, h) in enumerate(histories.items())
    ]


def short_names(folders: Sequence[Path]) -> list[str]:
    """The runs' paths, from the folder that holds them all."""
    parent = os.path.commonpath([folder.absolute().parent for folder in folders])
    return [os.path.relpath(folder, parent) for folder in folders]


def run_rows(runs: Sequence[Entry]) -> list[dict[str, Any]]:
    """Each run's values, under `COLUMNS`. `low` and `high` end the best score's 95% interval."""
    rows = []
    for run in runs:
        header, best = run.history.header, run.summary.best
        low, high = (best and best.interval) or (None, None)
        values = vars(run.summary) | {
            "run": run.name,
            "method": run.method,
            "delta": run.delta,
            "tau": None if run.delta is None else run.summary.tau,
            "seed": header.seed,
            "best_reward": run.best_reward,
            "score": header.chosen.score,
            "best_score": best and best.accuracy,
            "low": low,
            "high": high,
            "problem": run.problem,
        }
        rows.append({name: values[name] for name in COLUMNS})
    return rows
